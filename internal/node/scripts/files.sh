# Files are replaced atomically, and what stood there before is kept under
# $state. Only the first original is kept, so every function can be repeated.
state=/var/lib/muster

private() {
	[ -d "$1" ] || (umask 077 && exec mkdir -p "$1")
}

keep() {
	kept=$state/originals$1
	if [ -e "$kept.was" ] || [ -L "$kept.was" ] || [ -e "$kept.absent" ]; then return; fi
	private "${kept%/*}"
	if [ -e "$1" ] || [ -L "$1" ]; then
		cp -pP "$1" "$kept.tmp"
		mv -f "$kept.tmp" "$kept.was"
	else
		: >"$kept.absent"
	fi
}

# mark PATH notes what we left there, so that a later edit by someone else is noticed.
mark() {
	cksum <"$1" >"$state/originals$1.sum"
}

# put PATH MODE OWNER COMMAND... writes what COMMAND prints to PATH.
put() {
	target=$1 mode=$2 owner=$3
	shift 3
	keep "$target"
	[ -d "${target%/*}" ] || mkdir -p "${target%/*}"
	umask 077
	"$@" >"$target.muster-new"
	umask 022
	chmod "$mode" "$target.muster-new"
	[ -z "$owner" ] || chown "$owner:" "$target.muster-new"
	mv -f "$target.muster-new" "$target"
}

# decode prints what the next line of standard input holds in base64.
decode() {
	read -r secret
	have base64 || die 'base64 is not installed'
	printf %s "$secret" | base64 -d
}

# restore PATH puts back what stood there, unless someone has edited the file since.
restore() {
	kept=$state/originals$1
	if [ -s "$kept.sum" ] && [ -e "$1" ] && [ "$(cksum <"$1")" != "$(cat "$kept.sum")" ]; then
		echo "left $1 alone: it was edited after muster wrote it"
	elif [ -e "$kept.was" ] || [ -L "$kept.was" ]; then
		rm -f "$1.muster-new"
		cp -pP "$kept.was" "$1.muster-new"
		mv -f "$1.muster-new" "$1"
	elif [ -e "$kept.absent" ]; then
		rm -f "$1"
	fi
	rm -f "$kept.was" "$kept.absent" "$kept.sum" "$1.muster-new"
}
