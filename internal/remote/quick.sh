# A cheaper _m_run, for bash 5 on Linux. Earlier versions can drop a byte when
# read times out.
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
	while read -r $_m_patiently _m_a _m_b && LC_ALL=C read -rN "$_m_a" _m_line && exec 3>"/proc/$$/fd/4"; do
		echo
		# The empty expansion makes bash's errors count lines from the step's first.
		case $_m_b in
		inplace) eval "${_m_nl:LINENO=1}$_m_line" </dev/null >&3 2>&3 3>&- ;;
		*) (set +m; exec </dev/null >&3 2>&3 3>&-; eval "${_m_nl:LINENO=1}$_m_line") ;;
		esac
		echo $?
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

# A step that ends within 0.7 s, and prints under 4 KiB with no NUL, is
# collected without a fork. echo makes one write where printf makes one a line.
_m_run() {
	echo -nE "${#1} $2$_m_nl$1" >&"$_m_asked"
	read -r -u "$_m_told" || exit
	IFS= read -r -d '' -n 4096 -t 0.7 -u 4 _m_text
	_m_a=$?
	[ -z "$_m_text" ] || printf %s "$_m_text" >>"$_m_at.out" || echo full >>"$_m_at.mark"
	[ $_m_a = 1 ] || { _m_long; return; }
	_m_await
	echo "exit $_m_status" >>"$_m_at.mark"
	echo -nE "$_m_text${_m_marker}exit $_m_status$_m_nl"
}

_m_long() {
	_m_have=${#_m_text}
	if [ $_m_a = 0 ] && [ "$_m_have" -lt 4096 ]; then
		printf '\0' >>"$_m_at.out"
		_m_have=$((_m_have + 1))
	fi
	_m_collect
	# A stop's signal may yet reach the launcher, and must not find another step there.
	[ -z "$_m_stopped" ] || exit
	exec 4< <(:)
}
