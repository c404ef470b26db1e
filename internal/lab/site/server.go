package site

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/lab"
)

// logShown is how much of a server's log a failed test prints.
const logShown = 8 << 10

// Server is one `muster serve` process. It keeps its address over restarts.
type Server struct {
	URL        string
	Token      string      // the admin's
	Client     *api.Client // for typed calls: api.X.Call(t.Context(), s.Client, request)
	Home       string      // the working and home folder of the server and of CLI
	DataDir    string
	ConfigFile string

	baseConfig string
	env        []string
	process    *exec.Cmd
	exited     chan struct{}
}

func newServer(t testing.TB, home, dataDir, config string, env []string) *Server {
	t.Helper()
	address := lab.FreeAddress(t)
	_, port, err := net.SplitHostPort(address)
	must(t, err)
	s := &Server{
		URL: "http://" + address, Home: home, DataDir: dataDir, ConfigFile: filepath.Join(home, "muster.yaml"), env: env,
		baseConfig: fmt.Sprintf("port: %s\ndataDir: %q\n%s", port, dataDir, config),
	}
	t.Cleanup(func() {
		s.Kill()
		log := s.Log()
		if strings.Contains(log, "WARNING: DATA RACE") {
			t.Errorf("the server at %s has a data race:\n%s", s.URL, log)
		} else if t.Failed() {
			t.Logf("the log of the server at %s ends:\n%s", s.URL, log[max(0, len(log)-logShown):])
		}
	})
	return s
}

// Configure replaces what Options.Config added to the config file. It counts from the next Start.
func (s *Server) Configure(t testing.TB, config string) {
	t.Helper()
	must(t, os.WriteFile(s.ConfigFile, []byte(s.baseConfig+config), 0o600))
}

// Start starts a server that is not running, and waits until it is ready.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	log, err := os.OpenFile(s.logFile(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(t, err)
	defer log.Close()
	// Not tied to t, which may be a subtest that ends before the site does.
	template := Command(t, s.Home)
	cmd := exec.Command(template.Path, "serve", "--config", s.ConfigFile)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Home, log, log
	cmd.Env = append(template.Env, s.env...)
	must(t, cmd.Start())
	exited := make(chan struct{})
	s.process, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Stop reads the exit code
		close(exited)
	}()

	lab.Eventually(t, func() error {
		if !s.Running() {
			t.Fatalf("muster serve ended: %v", cmd.ProcessState)
		}
		answer, err := send(http.MethodGet, s.URL+"/readyz", nil, nil)
		if err != nil {
			return err
		}
		return answer.Err()
	})
	token, err := os.ReadFile(filepath.Join(s.DataDir, "admin.token"))
	must(t, err)
	if fresh := strings.TrimSpace(string(token)); fresh != s.Token {
		s.Token = fresh
		s.Client, err = api.NewClient(s.URL, s.Token, nil)
		must(t, err)
	}
}

// Running reports whether the process exists, paused or not.
func (s *Server) Running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

// Kill is kill -9. It returns once the process is gone.
func (s *Server) Kill() {
	if s.Running() {
		_ = s.process.Process.Kill() // it may just have ended
		<-s.exited
	}
}

// Crash kills the server and starts it again.
func (s *Server) Crash(t testing.TB) {
	t.Helper()
	s.Kill()
	s.Start(t)
}

// Stop sends SIGTERM, and fails the test unless the server then exits with code 0.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	s.signal(t, syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(lab.Patience):
		t.Fatal("muster serve ignores SIGTERM")
	}
	if !s.process.ProcessState.Success() {
		t.Fatalf("after SIGTERM, muster serve ended: %v", s.process.ProcessState)
	}
}

// Freeze suspends the process, as a stalled machine would, until Thaw.
func (s *Server) Freeze(t testing.TB) {
	t.Helper()
	s.signal(t, syscall.SIGSTOP)
}

// Thaw lets a frozen process go on.
func (s *Server) Thaw(t testing.TB) {
	t.Helper()
	s.signal(t, syscall.SIGCONT)
}

func (s *Server) signal(t testing.TB, signal os.Signal) {
	t.Helper()
	must(t, s.process.Process.Signal(signal))
}

// PID is that of the latest process.
func (s *Server) PID() int { return s.process.Process.Pid }

// PeakMemory is the most memory the process has had resident, in bytes.
func (s *Server) PeakMemory(t testing.TB) (bytes int64) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	must(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &bytes)
	must(t, err)
	return bytes << 10
}

// CPUTime is the processor time that the process has used.
func (s *Server) CPUTime(t testing.TB) time.Duration {
	t.Helper()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.PID()))
	must(t, err)
	var user, system int64 // in hundredths of a second
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	must(t, err)
	return time.Duration(user+system) * 10 * time.Millisecond
}

func (s *Server) logFile() string { return filepath.Join(s.Home, "serve.log") }

// Log returns all that the server has printed, over all its starts.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logFile()) // missing before the first start
	return string(text)
}

// Command returns a muster command that is pointed at this server, for a test to give input or start in the background.
func (s *Server) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, s.Home, args...)
	cmd.Env = append(cmd.Env, "MUSTER_URL="+s.URL, "MUSTER_TOKEN="+s.Token)
	return cmd
}

// CLI runs a muster command against this server.
func (s *Server) CLI(t testing.TB, args ...string) Result {
	t.Helper()
	return Finish(t, s.Command(t, args...))
}
