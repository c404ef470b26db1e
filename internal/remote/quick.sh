# A cheaper _m_serve, for bash 4.4 and later on Linux.
#
# After a fork, bash pays a page fault for each page that it touches, which costs
# more than the journalling itself. So the forks are left to a launcher that does
# nothing else. It stands for its step in the mark: the step's process group is
# that of its child.

# The launcher opens the other end of this pipe anew for each step.
exec 4< <(:)

# Hardened hosts set TMOUT, often read-only, which would end any long read.
_m_patiently=${TMOUT:+-t99999999}

set -m
coproc _m_launcher {
	set -m +C
	exec 4<&-
	# A trap waits for the child, so the launcher is never gone before its step.
	trap 'exit 143' TERM
	while read -rd : $_m_patiently _m_a _m_b && LC_ALL=C read -rN "$_m_a" _m_line && exec 3>"/proc/$$/fd/4"; do
		echo
		# The empty expansion makes bash's errors count lines from the step's first.
		case $_m_b in
		inplace) eval "${_m_nl:LINENO=1}$_m_line" </dev/null >&3 2>&3 3>&- ;;
		*) (set +m; exec </dev/null >&3 2>&3 3>&-; eval "${_m_nl:LINENO=1}$_m_line") ;;
		esac
		echo "    $?"
		exec 3>&-
		hash -r
	done
}
set +m
_m_asked=${_m_launcher[1]} _m_told=${_m_launcher[0]} _m_pid=$_m_launcher_PID _m_leader=launcher LC_ALL=C

# A step may run in the launcher itself unless it calls one of these names. With
# failglob, a pattern that matches nothing would end the launcher.
[ -n "$_m_login" ] || shopt -q failglob || { compgen -A function -A alias -X '_m_*'; [ $? -gt 1 ] || _m_offer=inplace; }

# If the launcher is killed, other than by a stop, nobody knows how its step ended.
_m_await() {
	read -r $_m_patiently -u "$_m_told" _m_status || { _m_load; [ -n "$_m_stopped" ] || exit; _m_status=143; }
}

# Bash 5 collects a step that prints under 160 bytes with no NUL and ends within 0.7 s
# without a fork. Its path is written out here because bash copies a function's
# body for each call. echo makes one write where printf makes one a line.
_m_serve() {
	while read -r _m_a _m_b && read -rN "$_m_a" _m_line; do
		_m_step=
		eval "$_m_line"
		[[ $_m_step ]] || continue
		# A journal's one and only owner needs no closer look.
		_m_dir=$_m_journal.$_m_boot _m_at=$_m_dir/$_m_step _m_a=
		[[ -O $_m_dir ]] && read -rd '' _m_a <"$_m_dir/owners"
		[[ $_m_a = "$_m_fence $_m_nonce" ]] || _m_admit "$_m_journal" "$_m_nonce" "$_m_fence" || continue
		_m_claim "shell $_m_self $_m_how" || { _m_attach; continue; }
		echo -nE "${#_m_text} $_m_how:$_m_text" >&"$_m_asked"
		read -r -u "$_m_told" || exit
		$_m_next 160 0.7
		[[ $_m_a = 1 ]] || { _m_scoop; continue; }
		_m_await
		echo "exit $_m_status" >>"$_m_at.mark"
		echo -nE "$_m_text${_m_marker}exit $_m_status$_m_nl"
	done
}

# Stores up to $1 bytes of output, and leaves them in _m_text. _m_a is then 1 if
# they were the last, 0 if there may be more, and otherwise $2 seconds have passed.
_m_take() {
	IFS= read -rd '' -n $1 ${2:+-t $2} -u 4 _m_text
	_m_a=$?
	[[ -z $_m_text ]] || printf %s "$_m_text" >>"$_m_at.out" || echo full >>"$_m_at.mark"
	[[ $_m_a != 0 || ${#_m_text} = $1 ]] || printf '\0' >>"$_m_at.out"
}
_m_next=_m_take

# Bash 4 can drop a byte when read times out. So it waits instead for one of the
# four blanks before the launcher's answer, and takes only what is surely there.
[[ $BASH_VERSION != 4.* ]] || _m_next=_m_take_ready
_m_take_ready() {
	read -t 0 -u 4 || read -rN 1 -t 0.1 -u "$_m_told"
	if read -t 0 -u 4; then _m_take 1; else _m_a=0; fi
}

# Collects a step that prints more. A timed read makes four system calls for each
# byte, and dd empties the pipe with one.
_m_scoop() {
	for _m_b in 1 2 3; do
		[[ $_m_a = 0 ]] || break
		! read -t 0 -u 4 || command dd bs=65536 count=1 <&4 >>"$_m_at.out" || echo full >>"$_m_at.mark"
		$_m_next 1 0.2
	done
	[[ $_m_a = 1 ]] || { _m_long; return; }
	_m_await
	echo "exit $_m_status" >>"$_m_at.mark"
	_m_load
	if [[ $_m_full || ! -e $_m_at.mark ]] || IFS= read -rd '' -n 16384 _m_text <"$_m_at.out"; then
		exec 5<"$_m_at.out"
		_m_exit=$_m_status
		_m_finish
	else
		echo -nE "$_m_text${_m_marker}exit $_m_status$_m_nl"
	fi
}

_m_long() {
	_m_have=$(exec wc -c <"$_m_at.out") || _m_have=0
	_m_collect
	# A stop's signal may yet reach the launcher, and must not find another step there.
	[ -z "$_m_stopped" ] || exit
	exec 4< <(:)
}
