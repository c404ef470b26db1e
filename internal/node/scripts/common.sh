set -eu
umask 022
cd /
export LC_ALL=C
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

die() {
	echo "$*" >&2
	exit 1
}

have() {
	command -v "$1" >/dev/null
}

systemd() {
	[ -d /run/systemd/system ]
}

# processes NAMES sets live to the ids of the live processes whose name matches
# the pattern NAMES. Processes of containers on this host are left out.
processes() {
	live=
	for stat in $(exec grep -lsE "^[0-9]+ \\(($1)\\) [^Z]" /proc/[0-9]*/stat); do
		dir=${stat%/stat}
		if [ ! -e "$dir/ns/pid" ] || [ "$dir/ns/pid" -ef /proc/self/ns/pid ]; then live="$live ${dir#/proc/}"; fi
	done
}
