# Stops a step. This runs in a session of its own, as root if need be.

# Succeeds while a process of _m_groups runs. A launcher's child has a group of
# its own, as do commands such as timeout, so the groups of descendants are added
# on the way. Each look finds one more generation. A shell reads too slowly to go
# through every process, so grep picks those that mention a known number.
_m_survivors() {
	_m_pids=' ' _m_known=
	_m_look=0
	while [ "$_m_known" != "$_m_pids" ] && [ $((_m_look += 1)) -le 30 ]; do
		_m_seen= _m_live= _m_known=$_m_pids
		for _m_path in $(_m_mentioning $_m_groups $_m_pids); do
			_m_stat "${_m_path#/proc/}" || continue
			case $_m_groups in
			*" $_m_pgrp "*) ;;
			*) case "$_m_pids" in *" $_m_parent "*) _m_groups="$_m_groups$_m_pgrp " ;; *) continue ;; esac ;;
			esac
			case $_m_pids in *" ${_m_path#/proc/} "*) ;; *) _m_pids="$_m_pids${_m_path#/proc/} " ;; esac
			_m_seen="$_m_seen $_m_pgrp "
			[ "$_m_state" = Z ] || _m_live=1
		done
	done
	# /proc may be missing, or hide other users' processes.
	for _m_a in $_m_groups; do
		case $_m_seen in *" $_m_a "*) continue ;; esac
		case $(LC_ALL=C kill -s 0 -- "-$_m_a" 2>&1) in *'o such process'*) ;; *) _m_live=1 ;; esac
	done
	[ -n "$_m_live" ]
}

# Prints the folder in /proc of each process whose status may hold one of the numbers.
# grep exits with 2 both when a process has just ended and when it cannot do the
# job, so it is believed only if it finds this shell too.
_m_mentioning() {
	_m_a=$(LC_ALL=C grep -lswF $(printf ' -e %s' $* $$) /proc/[0-9]*/stat) || [ $? -le 2 ] || _m_a=
	set -- $_m_a
	case " $* " in *" /proc/$$/stat "*) ;; *) set -- /proc/[0-9]* ;; esac
	for _m_b; do echo "${_m_b%/stat}"; done
}

# Sends signal $1 once to each group but $3, and waits $2 rounds for all to end.
_m_signal() {
	_m_round=0 _m_sent=" $3 "
	while _m_survivors; do
		[ $((_m_round += 1)) -le "$2" ] || return 1
		for _m_a in $_m_groups; do
			case $_m_sent in *" $_m_a "*) ;; *) kill -s "$1" -- "-$_m_a" 2>/dev/null ;; esac
		done
		_m_sent=$_m_sent$_m_groups
		[ $_m_round = 1 ] || _m_nap 0.2
	done
}

_m_kill() {
	_m_groups=" $* "
	if _m_signal TERM 25 || _m_signal KILL 10 "$_m_witness"; then _m_say stopped; else _m_say survivors $_m_groups; fi
}

_m_stop() {
	_m_admit "$@" || return
	_m_at=$_m_dir/$4
	_m_claim 'exit 143' && { _m_say stopped; return; }
	[ -e "$_m_at.mark" ] || { _m_say unwritable; return; }
	# A step that is still short has no group yet.
	_m_round=0
	while _m_load; [ -z "$_m_exit" ] && [ $((_m_round += 1)) -le 25 ]; do
		if [ -n "$_m_group" ]; then
			_m_stat "$_m_group" && [ "$_m_pgrp" != "$_m_group" ] || break
		fi
		_m_nap 0.2
	done
	# The supervisor writes its exit and then reads, so one of the two sees the other.
	[ -n "$_m_exit" ] || { echo stopped >>"$_m_at.mark"; _m_load; }
	if [ -n "$_m_exit" ]; then
		# An earlier stop may have ended only the step's shell, or may still be at
		# work. By now its groups may be strangers', so they are only watched.
		_m_groups="$_m_doomed "
		if [ -z "$_m_doomed" ] || _m_signal 0 35; then _m_say stopped; else _m_say lingering; fi
	elif [ -z "$_m_group" ]; then
		_m_say lost
	elif ! _m_runs "$_m_group" "$_m_born" && { [ "$_m_kind" = launcher ] || ! _m_runs "$_m_shell" "$_m_since"; }; then
		# By now the number may be a stranger's, so it is not signalled.
		if _m_deserted; then _m_say stopped; else _m_say lost; fi
	else
		_m_groups=" $_m_group "
		_m_survivors
		echo doomed $_m_groups >>"$_m_at.mark"
		[ "$_m_how" != sudo ] || { _m_say survivors "$_m_group"; return; }
		# A launcher that outlives SIGTERM shows that its child does, even where
		# /proc hides that one, so only root may kill it.
		[ "$_m_kind" != launcher ] || _m_witness=$_m_group
		_m_kill "$_m_group"
	fi
}

# Succeeds if nothing is left of the step's group or of its session.
_m_deserted() {
	for _m_path in $(_m_mentioning "$_m_home"); do
		! _m_stat "${_m_path#/proc/}" || [ "$_m_session" != "$_m_home" ] || [ "$_m_state" = Z ] || return
	done
	_m_groups=" $_m_group "
	! _m_survivors
}
