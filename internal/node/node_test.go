package node

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func shellOf(h *lab.Host) Host {
	return func(ctx context.Context, script, stdin string) (string, error) {
		command := h.Command(ctx, "sh", "-c", script)
		command.Stdin = strings.NewReader(stdin)
		out, err := command.Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return "", &ExitError{Code: exit.ExitCode(), Stderr: string(exit.Stderr)}
		}
		return string(out), err
	}
}

func apply(t *testing.T, h *lab.Host, actions ...Action) string {
	t.Helper()
	out, err := shellOf(h).Apply(t.Context(), actions...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestRevertRestoresTheFirstOriginalsAndSparesLaterEdits(t *testing.T) {
	t.Parallel()
	h := lab.New(t, lab.Options{Nodes: 1}).Nodes[0]
	h.Exec(t, `mkdir /d; cd /d; echo old >"a file"; chown alice "a file"; chmod 640 "a file"; ln -s nowhere link; echo old >edited; echo old >key`)
	const look = `cd /d; stat -c '%N %U %a' *; cat "a file" key`
	before := h.Exec(t, look)
	const secret, text = "\x00\xff\n'", "it's $HOME `id`\n"
	all := Sequence(
		WriteFile(File{Path: "/d/a file", Content: text, Mode: 0o644}),
		WriteFile(File{Path: "/d/link", Content: text, Mode: 0o644}),
		WriteFile(File{Path: "/d/new", Content: text, Mode: 0o644}),
		WriteFile(File{Path: "/d/edited", Content: text, Mode: 0o644}),
		WriteSecret(File{Path: "/d/key", Content: secret, Mode: 0o400, Owner: "munge"}),
	)
	apply(t, h, all)
	apply(t, h, all)
	if h.ReadFile(t, "/d/a file") != text || h.ReadFile(t, "/d/key") != secret || h.Exec(t, "stat -c '%U %a' /d/key") != "munge 400" {
		t.Errorf("wrote %s", h.Exec(t, look))
	}
	h.Exec(t, "echo theirs >/d/edited; echo rotated >/d/key")

	revert := all.Changes().With(Changes{Files: []string{"/etc/passwd"}}).Revert()
	if told := apply(t, h, revert, revert); !strings.Contains(told, "left /d/edited alone") {
		t.Errorf("told %q", told)
	}
	if after := h.Exec(t, look); after != before || h.ReadFile(t, "/d/edited") != "theirs\n" {
		t.Errorf("reverted to\n%s\nfrom\n%s", after, before)
	}
}

func TestRevertLeavesAServiceAsItWas(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{})
	munge := Service{Unit: "munge", Process: "munged", Command: []string{"munged"}, User: "munge"}
	for name, systemd := range map[string]bool{"direct": false, "systemd": true} {
		h := l.Add(t, lab.HostOptions{Name: name, Systemd: systemd})
		want := func(running, enabled bool) {
			t.Helper()
			atBoot := systemd && h.Exec(t, "systemctl is-enabled munge || :") == "enabled"
			if got, err := shellOf(h).Status(t.Context(), munge); err != nil || got.Running != running || atBoot != (enabled && systemd) {
				t.Fatalf("%s: %+v, enabled %v, %v", name, got, atBoot, err)
			}
		}
		start := Sequence(munge.Restart(), munge.Enable(), munge.Start())
		apply(t, h, start)
		want(true, true)
		if _, err := shellOf(h).Apply(t.Context(), munge.Disarm()); !Exited(err) {
			t.Errorf("%s: disarming a running service: %v", name, err)
		}
		apply(t, h, start.Changes().Revert())
		want(false, false)

		apply(t, h, munge.Revive(), start, start.Changes().Revert())
		want(true, false)
		apply(t, h, munge.Shutdown())
		want(false, false)
	}
}

func TestDialTellsPortsApartWithEachTool(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Nodes: 3})
	greeter, silent := l.Listen(t, 4505), l.Listen(t, 4506)
	go func() {
		for conn, err := greeter.Accept(); err == nil; conn, err = greeter.Accept() {
			_, _ = conn.Write([]byte("\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f")) // a prober that has left needs no greeting
			_ = conn.Close()
		}
	}()
	endpoints := []Endpoint{
		{l.Gateway, 4505, true}, {l.Gateway, silent.Addr().(*net.TCPAddr).Port, true}, {l.Gateway, 1, false}, {l.Gateway, 2, false}, {"nowhere.example.org", 1, false},
	}
	want := []PortState{PortOpen, PortOpen, PortRefused, PortTimeout, PortUnresolved}
	for i, tool := range []string{"bash", "python3", "none"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			h := l.Nodes[i]
			h.BlockOut(t, 2)
			h.Exec(t, `[ $1 = bash ] || rm /usr/bin/timeout; [ $1 != none ] || rm -f /usr/bin/python3 /usr/bin/nc`, tool)
			reaches, err := shellOf(h).Dial(t.Context(), endpoints...)
			if err != nil {
				t.Fatal(err)
			}
			for n, reach := range reaches {
				if tool == "none" && (reach.State != PortUntested || reach.Blocked()) || tool != "none" && (reach.State != want[n] || reach.ZeroMQ() != (n == 0)) {
					t.Errorf("%+v", reach)
				}
			}
		})
	}
}

func TestTheTimeZoneIsSetInBothFilesAndReverted(t *testing.T) {
	t.Parallel()
	h := lab.New(t, lab.Options{Nodes: 1}).Nodes[0]
	h.Exec(t, "echo Etc/UTC >/etc/timezone; ln -sf /usr/share/zoneinfo/Etc/UTC /etc/localtime")
	want := func(zone string) {
		t.Helper()
		if got := h.Exec(t, "cat /etc/timezone; readlink /etc/localtime"); got != zone+"\n/usr/share/zoneinfo/"+zone {
			t.Errorf("got %q, want %s in both", got, zone)
		}
	}
	set := SetTimezone("Asia/Shanghai")
	apply(t, h, set)
	want("Asia/Shanghai")
	apply(t, h, set.Changes().Revert())
	want("Etc/UTC")
}

func TestNTPServersAreADropInForTheDaemonThatIsThere(t *testing.T) {
	t.Parallel()
	h := lab.New(t, lab.Options{Nodes: 1}).Nodes[0]
	if _, err := SetNTP(Facts{}, []string{"ntp1.example.org"}); err == nil {
		t.Error("a host with no time daemon is not refused")
	}
	h.WriteFile(t, "/etc/chrony/chrony.conf", "makestep 1 3", 0o644)
	facts, _, err := shellOf(h).Probe(t.Context(), "slurm")
	if err != nil {
		t.Fatal(err)
	}
	ntp, err := SetNTP(facts, []string{"ntp1.example.org", "ntp2.example.org"})
	if err != nil {
		t.Fatal(err)
	}
	apply(t, h, ntp, ntp)
	const want = "makestep 1 3\ninclude /etc/chrony/muster.conf\nserver ntp1.example.org iburst\nserver ntp2.example.org iburst"
	if got := h.Exec(t, "cat /etc/chrony/*.conf"); got != want {
		t.Errorf("wrote %q", got)
	}
	apply(t, h, ntp.Changes().Revert())
	if got := h.Exec(t, "cat /etc/chrony/*.conf"); got != "makestep 1 3" {
		t.Errorf("left %q", got)
	}
}

func TestInstallStartsNothingAndRefusesAnUnsuitableVersion(t *testing.T) {
	t.Parallel()
	h := lab.New(t, lab.Options{}).Add(t, lab.HostOptions{Name: "blank", Blank: true, Systemd: true})
	h.Exec(t, "rm -f /usr/sbin/policy-rc.d")
	_, err := shellOf(h).Apply(t.Context(), Install(Packages{Apt: []string{"slurmd"}, Versions: []string{"2", "19.05"}}))
	if err == nil || !strings.Contains(err.Error(), "no slurmd of version 2 or 19.05; they offer: 2") {
		t.Errorf("asking for a version that is not on offer: %v", err)
	}
	apply(t, h, Install(Packages{Apt: []string{"no-such-name", "munge"}, Versions: []string{"9", "0.5"}, Units: []string{"munge"}}))
	if got := h.Exec(t, "command -v munged; systemctl is-active munge || systemctl is-enabled munge || ls /usr/sbin | grep policy-rc || :"); got != "/usr/sbin/munged\ninactive\ndisabled" {
		t.Errorf("after the install: %q", got)
	}

	h.WriteFile(t, "/etc/apt/apt.conf.d/fails-late", `DPkg::Post-Invoke {"false";};`, 0o644)
	_, err = shellOf(h).Apply(t.Context(), Install(Packages{Apt: []string{"slurmd"}, Units: []string{"slurmd"}}))
	if got := h.Exec(t, "systemctl is-enabled slurmd || :"); err == nil || got != "disabled" {
		t.Errorf("after an install that failed (%v), slurmd is %s", err, got)
	}
}

func TestSlowAnswerIsNotTakenForSkew(t *testing.T) {
	sent := time.Unix(1000, 0)
	slow := ReadClock(1000, sent, sent.Add(5*time.Minute))
	if _, skewed := slow.Skew(ReadClock(1000, sent, sent), time.Minute); skewed {
		t.Error("a slow answer counts as skew")
	}
	if ahead, skewed := ReadClock(900, sent, sent).Skew(ReadClock(1000, sent, sent), time.Minute); !skewed || ahead != -100*time.Second {
		t.Errorf("%s, %v", ahead, skewed)
	}
}

func FuzzProbeOutput(f *testing.F) {
	f.Add("clock 5\nuid 0\nuser slurm 1\ndial 0 0 ff 7f\nend\n")
	f.Fuzz(func(t *testing.T, out string) {
		if _, err := parseFacts(out, time.Time{}, time.Time{}); err == nil && !strings.Contains(out, "end") {
			t.Error("an answer that was cut short is accepted")
		}
		if reach := parseDials(out, []Endpoint{{}})[0]; reach.State != PortUntested && !strings.Contains(out, "dial") {
			t.Errorf("made up %+v", reach)
		}
	})
}
