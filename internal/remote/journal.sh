# What every journal operation needs. Lines that start with # are not sent.
#
# A journal is a private folder whose name ends in the host's boot id. It holds:
#   owners     "FENCE NONCE" for each opening. The first nonce names this very
#              folder, so one made later under the same name is not taken for it.
#   ID.mark    made exclusively before step ID starts. Its lines, in order:
#              "shell PID START [sudo|inplace]"; unless the step is short,
#              "group|launcher PID START SESSION" and "tee PID"; "full" if the disk
#              had no room for output; "stopped" and "doomed GROUP..." before a
#              stop's signal; and "exit CODE".
#   ID.out     the head of the step's output
#   ID.tail    the end of whatever did not fit there
# START is a process's start time, which tells it from a later one with its PID.

# Sets _m_state, _m_parent, _m_pgrp, _m_session and _m_start for process $1.
_m_stat() {
	_m_start=0
	read -r _m_state 2>/dev/null <"/proc/$1/stat" || return
	set -- ${_m_state##*) }
	_m_state=$1 _m_parent=$2 _m_pgrp=$3 _m_session=$4 _m_start=${20}
}

# Succeeds if process $1, started at $2, still runs.
_m_runs() {
	[ -n "$1" ] || return
	if _m_stat "$1"; then
		[ "$_m_state" != Z ] && [ "$_m_start" = "$2" ]
	else
		kill -0 "$1" 2>/dev/null
	fi
}

# A container shares its machine's boot id, so the start of PID 1 counts too.
read -r _m_boot 2>/dev/null </proc/sys/kernel/random/boot_id || _m_boot=$(who -b | cksum | tr -d ' ')
_m_stat 1
_m_boot=$_m_boot.$_m_start

# Sets _m_dir to journal $1 if it is the folder named $2 and no fence above $3
# has been raised. Otherwise reports why not, and fails.
_m_admit() {
	_m_dir=$1.$_m_boot _m_first= _m_fenced=
	[ -O "$_m_dir" ] && while read -r _m_a _m_b; do
		_m_first=${_m_first:-$_m_b}
		[ "$_m_a" -le "$3" ] || _m_fenced=1
	done <"$_m_dir/owners"
	if [ "$_m_first" != "$2" ]; then
		_m_say nojournal
	elif [ -n "$_m_fenced" ]; then
		_m_say fenced
	else
		return 0
	fi
	return 1
}

# Makes the mark of the step at _m_at, with $1 in it. Of rivals, one succeeds.
set -C
_m_claim() {
	_m_a=
	{ _m_a=made; echo "$1"; } >"$_m_at.mark" && return
	# The disk is full. Nothing has started, so the mark must not stay.
	[ -z "$_m_a" ] || rm -f "$_m_at.mark"
	return 1
}

# Reads the mark of the step at _m_at.
_m_load() {
	_m_shell= _m_since= _m_how= _m_group= _m_born= _m_tee= _m_full= _m_exit= _m_stopped= _m_doomed=
	while read -r _m_a _m_b _m_c _m_d; do
		case $_m_a in
		shell) _m_shell=$_m_b _m_since=$_m_c _m_how=$_m_d ;;
		group | launcher) _m_kind=$_m_a _m_group=$_m_b _m_born=$_m_c _m_home=$_m_d ;;
		tee) _m_tee=$_m_b ;;
		full) _m_full=1 ;;
		stopped) _m_stopped=y ;;
		doomed) _m_doomed="$_m_doomed $_m_b $_m_c $_m_d" ;;
		exit) _m_exit=$_m_b; [ "$_m_stopped$_m_b" != y0 ] || _m_exit=143 ;;
		esac
	done <"$_m_at.mark"
}

_m_nap() { sleep "$1" 2>/dev/null || sleep 1; }
