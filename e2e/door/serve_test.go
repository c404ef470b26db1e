package door

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
)

// in runs a command in a folder, with a home that may be elsewhere and no settings but env.
func in(t *testing.T, home, folder, line string, env ...string) site.Result {
	t.Helper()
	cmd := site.Command(t, home, strings.Fields(line)...)
	cmd.Dir, cmd.Env = folder, append(cmd.Env, env...)
	return site.Finish(t, cmd)
}

func TestCommandsFindTheServerOnTheirMachine(t *testing.T) {
	s := site.New(t, site.Options{})
	elsewhere := t.TempDir()
	in(t, elsewhere, s.Home, "whoami").Want(t, 0, s.URL, "local:admin")
	in(t, s.Home, elsewhere, "whoami").Want(t, 0, s.URL)
	s.Configure(t, "gitlab: {secret: \"${ONLY_THE_SERVER_HAS_IT}\"}\n")
	in(t, elsewhere, elsewhere, "whoami --config "+s.ConfigFile).Want(t, 0, s.URL)
	in(t, s.Home, s.Home, "whoami", "MUSTER_URL="+s.URL+"/").Want(t, 0, "local:admin")
	in(t, s.Home, s.Home, "whoami", "MUSTER_TOKEN="+ok(t, s, "token create me")).Want(t, 0, "token:me")
	in(t, s.Home, s.Home, "doctor").Want(t, 0, "ok       store", "warning  hosts")
	s.Configure(t, "pools: [half typed")
	in(t, s.Home, s.Home, "whoami").Want(t, 0, s.URL)

	if os.Geteuid() == 0 {
		bare := t.TempDir()
		must(t, os.Symlink(s.DataDir, filepath.Join(bare, "data")))
		for folder, planted := range map[string]string{bare: "data", s.Home: "muster.yaml"} {
			must(t, os.Lchown(filepath.Join(folder, planted), 4242, 4242))
			in(t, elsewhere, folder, "whoami").Want(t, 3, "./"+planted+" belongs to another user")
			must(t, os.Lchown(filepath.Join(folder, planted), 0, 0))
		}
	}

	// The admin token goes neither to another address nor to a dead server's.
	in(t, s.Home, s.Home, "whoami", "MUSTER_URL=http://"+lab.FreeAddress(t)).Want(t, 3, "MUSTER_TOKEN")
	s.Kill()
	in(t, s.Home, s.Home, "whoami").Want(t, 6, "No server is running")
	if got := decode[map[string]string](t, s.CLI(t, "status", "--json").Want(t, 6).Stderr); got["kind"] != "unavailable" {
		t.Fatalf("got %v", got)
	}
}

func TestMistypedCommandsFailAndLeaveNothing(t *testing.T) {
	home := t.TempDir()
	task := write(t, t.TempDir(), "task.yaml", site.Task("", site.Stage("a", "b", "true")))
	in(t, home, home, "hots").Want(t, 2, `Did you mean "host"`)
	in(t, home, home, "host delte a").Want(t, 2, `Did you mean "delete"`)
	in(t, home, home, "runs --stauts failed").Want(t, 2, "unknown flag")
	in(t, home, home, "cancel").Want(t, 2, "muster cancel RUN")
	in(t, home, home, "cancel last").Want(t, 2, "not a run's number")
	in(t, home, home, "run ./missing.yaml").Want(t, 2, "missing.yaml")
	in(t, home, home, "run "+task).Want(t, 6, "--local host add")
	in(t, home, home, "version").Want(t, 0, "muster ")
	in(t, home, home, "completion bash").Want(t, 0, "__start_muster")
	if left, _ := os.ReadDir(home); len(left) > 0 {
		t.Fatalf("%v was left behind", left)
	}
}

func TestAConfigNamesTheSameStoreFromAnyFolder(t *testing.T) {
	home, elsewhere := t.TempDir(), t.TempDir()
	config := write(t, home, "muster.yaml", "dataDir: kept\n")
	in(t, home, home, "--local host add only --address 127.0.0.1 --skip-facts").Want(t, 0)
	in(t, home, elsewhere, "--local hosts --config "+config).Want(t, 0, "only")
	write(t, home, "muster.yaml", "dataDir: kept\ngitlab: {secret: '${ONLY_THE_SERVER_HAS_IT}'}\n")
	in(t, home, home, "backup copy").Want(t, 0, "kept/muster.db")
	in(t, home, home, "serve").Want(t, 2, "ONLY_THE_SERVER_HAS_IT")
}

func TestStarterConfigIsValidWithEverySectionTurnedOn(t *testing.T) {
	home := t.TempDir()
	in(t, home, home, "init").Want(t, 0, "muster.yaml")
	in(t, home, home, "init").Want(t, 5, "left as it is")
	in(t, home, home, "check muster.yaml").Want(t, 0, "valid config")
	text, err := os.ReadFile(filepath.Join(home, "muster.yaml"))
	must(t, err)
	full := regexp.MustCompile(`(?m)^# (\w+:|  )`).ReplaceAllString(string(text), "$1")
	check := func(config string) site.Result {
		write(t, home, "full.yaml", config)
		return in(t, home, home, "check full.yaml", "MUSTER_PASSWORD=correct-horse-battery", "MUSTER_ENCRYPTION_KEY="+strings.Repeat("k3y", 15),
			"SLACK_BOT_TOKEN=xoxb-1", "SLACK_APP_TOKEN=xapp-1", "SALT_PASSWORD=salty", "GITLAB_HOOK_SECRET=long-and-random-hook-secret")
	}
	// The certificate's files are the one thing that the starter cannot supply.
	check(strings.ReplaceAll(full, "/etc/muster/cert.pem", "missing.pem")).Want(t, 2, "tls.cert", "missing.pem")
	check(strings.Replace(full, "\ntls:", "\n# tls:", 1)).Want(t, 0, "valid config")
	write(t, home, "typo.yaml", strings.Replace(full, "partition:", "partiton:", 1))
	in(t, home, home, "check typo.yaml").Want(t, 2, "line ", `"partition"`)
}

func TestServesTLSWhenStartedAsGslaveIs(t *testing.T) {
	home := t.TempDir()
	// The certificate that net/http tests itself with names example.com.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	cert := write(t, home, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	write(t, home, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	address := lab.FreeAddress(t)
	write(t, home, "muster.yaml", "tls: {cert: cert.pem, key: key.pem}\nport: "+strings.Split(address, ":")[1]+"\n")

	server := site.Command(t, home, "--config", "muster.yaml", "--v=8")
	wait := background(t, server)
	lab.Eventually(t, func() error { return lab.Listening(address) })
	token := in(t, home, home, "token create remote").Want(t, 0).Stdout
	remote := []string{"MUSTER_URL=https://" + address, "MUSTER_TOKEN=" + token}
	in(t, home, home, "whoami", remote...).Want(t, 6, "certificate")
	in(t, home, home, "whoami", append(remote, "SSL_CERT_FILE="+cert)...).Want(t, 0, "token:remote")
	must(t, server.Process.Signal(syscall.SIGTERM))
	wait().Want(t, 0, "https://"+address)
}
