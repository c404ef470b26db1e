# The long-lived shell. It evaluates requests from stdin until that closes.
#
# Between a step's start and its recorded exit this shell writes nothing to the
# connection, so neither a stalled nor a broken one can hold up or harm a step.

trap '' HUP
set -m 2>/dev/null
case $- in
*m*) _m_jobs=1 ;;
*) _m_jobs=; command -v setsid >/dev/null || { echo 'it has neither bash nor setsid'; exit 1; } ;;
esac
set +m
exec 2>/dev/null
_m_stat $$
_m_self="$$ $_m_start" _m_pipes=0 _m_leader=group _m_offer=

# Opens journal $2 in folder $1, with nonce $3 and fence $4, and reports it as
# place $5. It fails only if another place should be tried.
_m_create() {
	_m_dir=$1/$2.$_m_boot
	mkdir -m 700 "$_m_dir"
	[ -O "$_m_dir" ] && [ ! -L "$_m_dir" ] && echo "$4 $3" >>"$_m_dir/owners" || return
	read -r _m_a _m_c <"$_m_dir/owners"
	! _m_admit "$1/$2" "$_m_c" "$4" || _m_say open "$5:$_m_c"
}

_m_resume() {
	_m_admit "$@" || return
	if echo "$3 $2" >>"$_m_dir/owners"; then _m_say open; else _m_say unwritable; fi
}

_m_remove() {
	_m_admit "$@" || return
	if rm -rf "$_m_dir"; then _m_say removed; else _m_say unwritable; fi
}

# Deletes this user's journals in folder $1 that have been untouched for $2 days.
_m_sweep() {
	_m_days=$2
	set -- "$1"/.muster-journal.*
	[ -e "$1" ] && [ -n "$(find "$@" -prune ! -mtime "-$_m_days")" ] || return
	for _m_dir; do
		[ -O "$_m_dir" ] && [ ! -L "$_m_dir" ] || continue
		_m_a=$(find "$_m_dir" -mtime "-$_m_days") && [ -z "$_m_a" ] && rm -rf "$_m_dir"
	done
}

# Runs text $1 with no journal. Its stderr follows its stdout, as the tail.
_m_call() {
	_m_say begun
	{ _m_a=$(set +C; trap - HUP; exec </dev/null 2>&1 >&3 3>&- 4<&-; eval "$1"); } 3>&1
	printf '%stail\n%s%sexit %s\n' "$_m_marker" "$_m_a" "$_m_marker" $?
}

# Evaluates requests. One that sets _m_step asks to run _m_text as that step,
# unless it has a mark, and to report its output and exit code. _m_journal,
# _m_nonce and _m_fence are then for _m_admit, and _m_how is "sudo", "inplace" or
# empty. Never start a step from a condition: that would switch off its "set -e".
_m_serve() {
	while _m_read; do
		_m_step=
		eval "$_m_line"
		[ -n "$_m_step" ] && _m_admit "$_m_journal" "$_m_nonce" "$_m_fence" || continue
		_m_at=$_m_dir/$_m_step _m_have=0
		if _m_claim "shell $_m_self $_m_how"; then _m_run "$_m_text"; else _m_attach; fi
	done
}

# Runs text $1 in a process group of its own. It writes to a pipe, as it would
# under ssh. Opening that both ways first keeps the other two from blocking.
_m_run() {
	_m_pipes=$((_m_pipes + 1)) _m_pipe=$_m_dir/pipe.$$.$_m_pipes
	mkfifo "$_m_pipe" || { rm -f "$_m_at.mark"; _m_say unwritable; return; }
	exec 3<>"$_m_pipe" 4<"$_m_pipe" 3>"$_m_pipe"
	if [ -n "$_m_jobs" ]; then
		set -m
		(set +mC; exec </dev/null >&3 2>&3 3>&- 4<&-; eval "$1") &
		set +m
	else
		printf '_m_sh=$1 _m_login=$2 _m_nl=$3 _m_relay=$4\n{ %s\n} </dev/null\n' "$1" 3>&- 4<&- |
			setsid /bin/sh -s "$_m_sh" "$_m_login" "$_m_nl" "$_m_relay" >&3 2>&3 3>&- 4<&- &
	fi
	_m_pid=$!
	exec 3>&-
	_m_collect
}

# Waits for the step, and sets _m_status to its exit code.
_m_await() {
	wait "$_m_pid"
	_m_status=$?
}

# Collects the output of step _m_pid from descriptor 4, in bounded space, after
# the _m_have bytes that are stored. tee fills the head until the file size
# limit stops it, and goes on passing the rest to the tails.
_m_collect() {
	_m_stat "$_m_pid"
	echo "$_m_leader $_m_pid $_m_start $_m_session" >>"$_m_at.mark"
	_m_rest=$_m_at.tail
	true >>"$_m_at.out" || _m_rest=/dev/null # the step has deleted its journal
	_m_blocks=$((_m_head / 512))
	[ -z "$BASH_VERSION" ] || shopt -qo posix || _m_blocks=$((_m_head / 1024))
	(
		trap '' XFSZ
		ulimit -f $_m_blocks
		tee -a "$_m_at.out" <&4 &
		echo "tee $!" >>"$_m_at.mark"
	) | tail -c "+$((_m_head + 1 - _m_have))" | tail -c "$((_m_tail + 1))" >"$_m_rest" &
	_m_collector=$!
	exec 5<"$_m_at.out"
	(trap exit TERM; _m_follow) &
	_m_follower=$!
	_m_await
	# A child left behind may hold the pipe for ever. It gets a second, and
	# what it prints after that is thrown away.
	(sleep 1 && _m_load && kill -s KILL "$_m_tee") >/dev/null &
	_m_cutter=$!
	wait "$_m_collector"
	kill -s KILL "$_m_cutter"
	cat <&4 >/dev/null &
	exec 4<&-
	echo >"$_m_at.room" || echo full >>"$_m_at.mark"
	echo "exit $_m_status" >>"$_m_at.mark"
	kill "$_m_follower"
	wait "$_m_follower"
	_m_load
	_m_exit=$_m_status
	_m_finish
}

# Copies output from descriptor 5 until the step has ended or is gone. The
# report on each round ends this loop when nobody listens any more.
_m_follow() {
	_m_round=0
	while :; do
		if [ $((_m_round += 1)) -lt 25 ]; then _m_a=0.2; else _m_a=1; fi
		_m_nap $_m_a >/dev/null &
		wait $!
		_m_load
		[ -z "$_m_exit" ] || return
		# A mark is empty for a moment after it is made.
		_m_runs "$_m_shell" "$_m_since" || _m_runs "$_m_group" "$_m_born" ||
			{ [ -z "$_m_shell" ] && [ $_m_round -lt 25 ]; } || return
		cat <&5
		_m_say running || exit
	done
}

_m_attach() {
	[ -e "$_m_at.mark" ] || { _m_say unwritable; return; }
	true >>"$_m_at.out"
	exec 5<"$_m_at.out"
	_m_load
	[ -n "$_m_exit" ] || { _m_follow; _m_load; }
	_m_finish
}

_m_finish() {
	cat <&5
	exec 5<&-
	[ -z "$_m_full" ] && [ -e "$_m_at.mark" ] || printf '\n%s\n' "$_m_missing"
	if [ -s "$_m_at.tail" ]; then
		_m_say tail
		cat "$_m_at.tail"
	fi
	if [ -n "$_m_exit" ]; then _m_say exit "$_m_exit"; else _m_say lost; fi
}
