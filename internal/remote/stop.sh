# Stops a step. This runs in a session of its own, as root if need be.

# Succeeds while a process of _m_groups runs. Commands such as timeout move to a
# group of their own, so the groups of descendants are added on the way.
_m_survivors() {
	_m_seen= _m_live= _m_pids=' '
	for _m_path in /proc/[0-9]*; do
		_m_stat "${_m_path#/proc/}" || continue
		case $_m_groups in
		*" $_m_pgrp "*) ;;
		*) case "$_m_pids" in *" $_m_parent "*) _m_groups="$_m_groups$_m_pgrp " ;; *) continue ;; esac ;;
		esac
		_m_pids="$_m_pids${_m_path#/proc/} " _m_seen="$_m_seen $_m_pgrp "
		[ "$_m_state" = Z ] || _m_live=1
	done
	# /proc may be missing, or hide other users' processes.
	for _m_a in $_m_groups; do
		case $_m_seen in *" $_m_a "*) continue ;; esac
		case $(LC_ALL=C kill -s 0 -- "-$_m_a" 2>&1) in *'o such process'*) ;; *) _m_live=1 ;; esac
	done
	[ -n "$_m_live" ]
}

# Sends signal $1 and waits $2 rounds for the groups to end.
_m_signal() {
	_m_survivors || return 0
	for _m_a in $_m_groups; do kill -s "$1" -- "-$_m_a" 2>/dev/null; done
	_m_round=0
	while _m_survivors; do
		[ $((_m_round += 1)) -le "$2" ] || return 1
		_m_nap 0.2
	done
}

_m_kill() {
	_m_groups=" $* "
	if _m_signal TERM 25 || _m_signal KILL 10; then _m_say stopped; else _m_say survivors $_m_groups; fi
}

_m_stop() {
	_m_admit "$@" || return
	_m_at=$_m_dir/$4
	_m_claim 'exit 143' && { _m_say stopped; return; }
	[ -e "$_m_at.mark" ] || { _m_say unwritable; return; }
	# A step that is only just starting has no group yet.
	_m_round=0
	while _m_load; [ -z "$_m_exit" ] && [ $((_m_round += 1)) -le 25 ]; do
		if [ -n "$_m_group" ]; then
			_m_stat "$_m_group" && [ "$_m_pgrp" != "$_m_group" ] || break
		fi
		_m_nap 0.2
	done
	[ -n "$_m_exit" ] || echo stopped >>"$_m_at.mark"
	if [ -n "$_m_exit" ]; then
		_m_say stopped
	elif [ -z "$_m_group" ]; then
		_m_say lost
	elif ! _m_runs "$_m_shell" "$_m_since" && ! _m_runs "$_m_group" "$_m_born"; then
		# By now the number may be a stranger's, so it is not signalled.
		_m_groups=" $_m_group "
		if _m_survivors; then _m_say lost; else _m_say stopped; fi
	elif [ -n "$_m_sudo" ]; then
		_m_say survivors "$_m_group"
	else
		_m_kill "$_m_group"
	fi
}
