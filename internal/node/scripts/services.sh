# Each function works on the service that "use" last named.
absent=
use() {
	unit=$1 process=$2 pidfile=$3
}

managed() {
	systemd && systemctl cat "$unit.service" >/dev/null 2>&1
}

# alive sets live to the service's processes, and fails if it has none. That
# answer stands until this script starts a service.
alive() {
	[ "$absent" != "$unit" ] || return 1
	processes "$process"
	# A stale pid file may name a stranger, so the command line has to agree.
	if [ -n "$pidfile" ] && [ -s "$pidfile" ]; then
		pid=$(cat "$pidfile")
		if grep -qsF "$process" "/proc/$pid/cmdline"; then live="$live $pid"; fi
	fi
	[ -n "$live" ] || absent=$unit
	[ -n "$live" ]
}

running() {
	alive || { systemd && systemctl is-active --quiet "$unit.service"; }
}

enabled() {
	systemd && [ "$(systemctl is-enabled "$unit.service" 2>/dev/null)" = enabled ]
}

# remember notes, the first time only, whether the service ran and was enabled.
remember() {
	[ ! -e "$state/services/$unit" ] || return 0
	was=
	if running; then was="$was running"; fi
	if enabled; then was="$was enabled"; fi
	private "$state/services"
	echo "$was" >"$state/services/$unit"
}

remembered() {
	[ -e "$state/services/$unit" ]
}

was() {
	grep -qsw "$1" "$state/services/$unit"
}

forget() {
	rm -f "$state/services/$unit" "$state/services/$unit.log"
}

stop() {
	if managed; then
		systemctl stop "$unit.service"
		systemctl reset-failed "$unit.service" 2>/dev/null || :
	fi
	tries=0
	while alive; do
		case $tries in
		0) kill $live 2>/dev/null || : ;;
		100) kill -9 $live 2>/dev/null || : ;;
		150) die "$process does not stop: look at process$live" ;;
		esac
		tries=$((tries + 1))
		sleep 0.05
	done
}

# start WAIT USER COMMAND... uses the unit where there is one, and otherwise
# runs COMMAND, which must put itself in the background.
start() {
	wait=$1 user=$2 absent=
	shift 2
	if managed; then
		systemctl start $wait "$unit.service" || die "$unit does not start: $(recent)"
		return
	fi
	[ $# -gt 0 ] || die "$unit has no systemd unit on this host"
	if [ -n "$user" ] && have setpriv; then
		set -- setpriv --reuid "$user" --regid "$(exec id -g "$user")" --init-groups "$@"
	elif [ -n "$user" ]; then
		set -- runuser -u "$user" -- "$@"
	fi
	private "$state/services"
	"$@" </dev/null >"$state/services/$unit.log" 2>&1 || die "$unit does not start: $(recent)"
}

enable() {
	if managed; then systemctl enable --quiet "$unit.service"; fi
}

disable() {
	enabled || return 0
	systemctl disable --quiet "$unit.service"
	if enabled; then die "$unit is still enabled at boot"; fi
}

reload_units() {
	if systemd; then systemctl daemon-reload; fi
}

recent() {
	if managed; then
		journalctl --no-pager --quiet -o cat -n 8 -u "$unit.service"
	else
		tail -n 8 "$state/services/$unit.log"
	fi 2>/dev/null || :
}
