package node

import (
	"errors"
	"slices"
	"strings"
)

// SetTimezone sets the machine's time zone, given as in "Europe/Berlin".
func SetTimezone(zone string) Action {
	return Action{
		script: assign("zone", zone) + `[ -f "/usr/share/zoneinfo/$zone" ] ||
	die "this host does not know the time zone $zone. Check its spelling, or add tzdata to the pool's packages."
keep /etc/localtime
ln -sf "/usr/share/zoneinfo/$zone" /etc/localtime.muster-new
mv -f /etc/localtime.muster-new /etc/localtime
mark /etc/localtime
if [ -f /etc/timezone ]; then
	put /etc/timezone 644 '' echo "$zone"
	mark /etc/timezone
fi
`,
		changes: Changes{Files: []string{"/etc/localtime", "/etc/timezone"}},
	}
}

// timeDaemon says where one kind of time daemon takes more servers.
type timeDaemon struct {
	// sign is a file that exists where the daemon is installed.
	sign    string
	service Service
	dropIn  string
	// include is the directive that makes sign read dropIn, where it would not by itself.
	include string
}

func timeDaemons() []timeDaemon {
	chronyd := []string{"chronyd"}
	ntpd := []string{"ntpd", "-g"}
	timesyncd := Service{Unit: "systemd-timesyncd", Process: "systemd-timesyn"}
	return []timeDaemon{
		{"/etc/chrony/chrony.conf", Service{Unit: "chrony", Process: "chronyd", Command: chronyd}, "/etc/chrony/muster.conf", "include"},
		{"/etc/chrony.conf", Service{Unit: "chronyd", Process: "chronyd", Command: chronyd}, "/etc/chrony.d/muster.conf", "include"},
		{"/etc/ntpsec/ntp.conf", Service{Unit: "ntpsec", Process: "ntpd", Command: ntpd}, "/etc/ntpsec/ntp.d/muster.conf", ""},
		{"/etc/ntp.conf", Service{Unit: "ntpd", Process: "ntpd", Command: ntpd}, "/etc/ntp.muster.conf", "includefile"},
		{"/usr/lib/systemd/systemd-timesyncd", timesyncd, "/etc/systemd/timesyncd.conf.d/muster.conf", ""},
	}
}

// SetNTP adds servers, in a file of their own, to the time daemon that the
// machine already has: the running one, if several are installed. The daemon
// is restarted if it runs or is enabled.
func SetNTP(facts Facts, servers []string) (Action, error) {
	installed := slices.DeleteFunc(timeDaemons(), func(d timeDaemon) bool { return !slices.Contains(facts.TimeFiles, d.sign) })
	if len(installed) == 0 {
		return Action{}, errors.New("the pool sets NTP servers, but this host has no time daemon. Add chrony to the pool's packages")
	}
	daemon := installed[max(0, slices.IndexFunc(installed, func(d timeDaemon) bool { return facts.Runs(d.service.Process) }))]

	content := "server " + strings.Join(servers, " iburst\nserver ") + " iburst\n"
	if daemon.service.Unit == "systemd-timesyncd" {
		content = "[Time]\nNTP=\nNTP=" + strings.Join(servers, " ") + "\n"
	}
	actions := []Action{WriteFile(File{Path: daemon.dropIn, Content: content, Mode: 0o644})}
	if daemon.include != "" {
		actions = append(actions, Action{
			script: assign("file", daemon.sign) + assign("line", daemon.include+" "+daemon.dropIn) +
				`if ! grep -qxF "$line" "$file"; then keep "$file"; printf '\n%s\n' "$line" >>"$file"; mark "$file"; fi` + "\n",
			changes: Changes{Files: []string{daemon.sign}},
		})
	}
	restart := daemon.service.Restart()
	restart.script = daemon.service.use() + "if running || enabled; then\n" + restart.script + "fi\n"
	return Sequence(append(actions, restart)...), nil
}
