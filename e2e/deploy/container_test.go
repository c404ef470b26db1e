package deploy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/kubelab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/secret"
)

// secrets is the environment that the docs tell a site to set.
func secrets(mongoURI string) []string {
	return []string{"MUSTER_MONGODB_URI=" + mongoURI, "MUSTER_ENCRYPTION_KEY=" + secret.GenerateKey(), "MUSTER_PASSWORD=" + site.Password}
}

func wantValidConfig(t *testing.T, text string) {
	t.Helper()
	home := t.TempDir()
	if err := os.WriteFile(home+"/muster.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	check := site.Command(t, home, "check", "muster.yaml")
	check.Env = append(check.Env, secrets("mongodb://db.example.org:27017")...)
	output(t, check)
}

func TestAPIServerAdmitsTheManifestsAndTheirPods(t *testing.T) {
	t.Parallel()
	cluster := kubelab.Start(t)
	manifests := read(t, checkout+"/deploy/kubernetes/muster.yaml")
	cluster.Apply(t, manifests)
	cluster.Apply(t, read(t, checkout+"/deploy/kubernetes/rbac.yaml"))

	// No controller runs, so the test makes the pod, which must pass the namespace's "restricted" level.
	var deployment struct {
		Spec struct {
			Template struct{ Spec json.RawMessage }
		}
	}
	if err := json.Unmarshal([]byte(cluster.Do(t, http.MethodGet, "/apis/apps/v1/namespaces/muster/deployments/muster", "")), &deployment); err != nil {
		t.Fatal(err)
	}
	pod := func(name, spec string) error {
		_, err := cluster.Try(http.MethodPatch, "/api/v1/namespaces/muster/pods/"+name,
			fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, "spec": %s}`, name, spec))
		return err
	}
	spec := string(deployment.Spec.Template.Spec)
	if err := pod("shipped", spec); err != nil {
		t.Error(err)
	}
	if err := pod("as-root", strings.ReplaceAll(spec, "10001", "0")); err == nil || !strings.Contains(err.Error(), "PodSecurity") {
		t.Errorf("a pod that runs as root is not refused for that: %v", err)
	}

	for documents := yaml.NewDecoder(strings.NewReader(manifests)); ; {
		var object struct{ Data map[string]string }
		if err := documents.Decode(&object); errors.Is(err, io.EOF) {
			t.Fatal("the manifests hold no config")
		} else if config := object.Data["muster.yaml"]; config != "" {
			wantValidConfig(t, config)
			return
		}
	}
}

func TestImageConfigIsValid(t *testing.T) {
	wantValidConfig(t, read(t, checkout+"/deploy/muster.yaml"))
}

func TestComposeNeedsItsSecrets(t *testing.T) {
	longOnly(t)
	compose := func(env ...string) site.Result {
		cmd := exec.Command(lab.Tool(t, "docker-compose"), "--env-file", os.DevNull, "-f", checkout+"/deploy/compose.yaml", "config")
		cmd.Env = append(env, "HOME="+t.TempDir())
		return site.Finish(t, cmd)
	}
	site.WantText(t, compose().Stderr, "set it in deploy/.env")
	compose("MONGODB_PASSWORD=a", "MUSTER_ENCRYPTION_KEY=b", "MUSTER_PASSWORD=c").Want(t, 0, "mongodb://muster:a@mongodb:27017")
}

// The base images are made of the lab's Debian tree, with this machine's Go toolchain and caches mounted.
func TestImagesServeAsNonRoot(t *testing.T) {
	longOnly(t)
	storage := filepath.Join(lab.Dir(t), "labs", "images") // in memory, and gone with the test's mounts
	buildah := []string{"env", "BUILDAH_ISOLATION=chroot", lab.Tool(t, "buildah"), "--root", storage, "--runroot", storage + "-run", "--storage-driver", "overlay"}
	command := func(args ...string) *exec.Cmd { return exec.Command("env", slices.Concat(buildah[1:], args)...) }
	do := func(args ...string) string { return strings.TrimSpace(output(t, command(args...))) }

	base := do("from", "scratch")
	do("add", base, lab.BlankRoot(t, lab.Debian13), "/")
	do("config", "--env", "PATH=/usr/local/go/bin:/usr/sbin:/usr/bin", base)
	do("commit", base, "localhost/base")

	build := []string{"build", "--layers", "--pull-never", "--build-arg", "GO_IMAGE=localhost/base", "--build-arg", "BASE_IMAGE=localhost/base", "--build-arg", "VERSION=1.2.3"}
	for name, place := range map[string]string{"GOROOT": "/usr/local/go", "GOMODCACHE": "/root/go/pkg/mod", "GOCACHE": "/root/.cache/go-build"} {
		build = append(build, "-v", strings.TrimSpace(output(t, exec.Command("go", "env", name)))+":"+place)
	}
	output(t, lab.WithNetwork(slices.Concat(buildah, build, []string{"-t", "localhost/muster", checkout})...))
	output(t, lab.WithNetwork(slices.Concat(buildah, build, []string{"-t", "localhost/ansible", "--target", "ansible", checkout})...))

	site.WantText(t, do("run", do("from", "localhost/ansible"), "sh", "-c", "id -u; ansible-playbook --version 2>&1 </dev/null | cat"), "10001", "[core")
	site.WantText(t, do("inspect", "--format", "{{.OCIv1.Config.Entrypoint}} {{.OCIv1.Config.Cmd}}", "localhost/muster"), "[/usr/bin/muster] [serve]")
	run := []string{"run"}
	for _, setting := range secrets(lab.Mongo(t).URI) {
		run = append(run, "--env", setting)
	}
	site.WantText(t, do(append(run, do("from", "localhost/muster"), "sh", "-ec", `id -u; muster version; TZ=Asia/Shanghai date +%Z
		muster serve & trap "kill $!" EXIT
		for try in $(seq 30); do ! muster host list || { echo served; break; }; done`)...), "10001", "muster 1.2.3", "CST", "served")
}
