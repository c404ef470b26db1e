#!/bin/bash
# Fetches what the lab needs, once, and prints where it is. Needs root.
#
#   provision.sh root SUITE    a Debian tree with Slurm, munge, sshd and systemd installed
#   provision.sh blank SUITE   a tree with sshd only; its package mirror is in PATH.mirror
#   provision.sh tool NAME     a program: from PATH, else from Debian or conda-forge
#   provision.sh old_bash X.Y  that version of bash, from conda-forge
#
# Servers are unpacked under $MUSTER_LAB_CACHE only, so the machine never gains a running one.
set -euo pipefail

CACHE=${MUSTER_LAB_CACHE:-/var/cache/muster-lab}

BASE=openssh-server,openssh-client,openssh-sftp-server,sudo,systemd,systemd-sysv,dbus,iproute2,procps,tzdata,libfaketime,nftables
FULL=$BASE,slurmctld,slurmd,slurm-client,slurmrestd,slurmdbd,slurm-wlm-jwt-plugin,mariadb-server,munge
FULL+=,python3,curl,zsh,tcsh,busybox,locales,chrony
BLANK=$BASE,systemd-timesyncd
MIRRORED="munge slurmd slurm-client lsof"

die() { echo "provision.sh: $*" >&2; exit 1; }

# once TARGET COMMAND...: runs COMMAND unless TARGET has been completed before.
once() {
	local target=$1; shift
	[[ -e $target.done ]] && return
	mkdir -p "$CACHE"
	exec 9>"$target.lock"
	flock 9
	[[ -e $target.done ]] && return
	echo "lab: preparing $target; this happens once" >&2
	rm -rf --one-file-system "$target" "$target.mirror"
	"$@" >"$target.log" 2>&1 9>&- &
	wait $! || { tail -20 "$target.log" >&2; die "could not prepare $target; see $target.log"; }
	touch "$target.done"
}

apt_install() {
	apt-get update -q
	DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends -o DPkg::Lock::Timeout=600 "$@"
}

bootstrap() {
	local suite=$1 target=$2 packages=$3 hook=$4 proxy=
	command -v mmdebstrap && command -v apt-ftparchive && [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] ||
		apt_install mmdebstrap apt-utils debian-archive-keyring
	eval "$(apt-config shell proxy Acquire::http::Proxy)"
	# The machine's keyring may be older than the suite; apt needs only one known signature.
	unshare --mount mmdebstrap --mode=root --variant=apt --include="$packages" \
		--keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
		--aptopt='Acquire::Check-Valid-Until "false"' --aptopt='Acquire::Check-Date "false"' \
		${proxy:+--aptopt="Acquire::http::Proxy \"$proxy\""} \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
		--customize-hook="$hook" "$suite" "$target" ${MUSTER_LAB_DEBIAN_MIRROR:+"$MUSTER_LAB_DEBIAN_MIRROR"}
}

root() {
	local target
	target=$CACHE/root-$1-$(cksum <<<"$FULL" | cut -d' ' -f1)
	once "$target" bootstrap "$1" "$target" "$FULL" 'chroot "$1" localedef -i de_DE -f UTF-8 de_DE.UTF-8'
	echo "$target"
}

blank() {
	local target
	target=$CACHE/blank-$1-$(cksum <<<"$BLANK $MIRRORED" | cut -d' ' -f1)
	once "$target" bootstrap "$1" "$target" "$BLANK" "mkdir -p '$target.mirror/partial' && cd '$target.mirror' &&
		APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG apt-get -y -d -o Dir::Cache::Archives='$target.mirror' install $MIRRORED &&
		for f in *%3a*; do [ ! -e \"\$f\" ] || mv \"\$f\" \"\$(echo \"\$f\" | tr % _)\"; done &&
		apt-ftparchive packages . >Packages"
	echo "$target"
}

from_debian() {
	once "$CACHE/apt-$2" apt_install "$2"
	command -v "$1" || { rm "$CACHE/apt-$2.done"; die "$1 is missing; install the package $2"; }
}

from_conda() {
	local prefix=$CACHE/conda-${2/=/-}
	[[ -e $prefix.done ]] || command -v micromamba >/dev/null ||
		die "$1 is not on PATH. Install it, or install micromamba so that conda-forge's $2 can be used"
	once "$prefix" micromamba create -qy -r "$CACHE/mamba" -p "$prefix" --override-channels -c conda-forge "$2"
	echo "$prefix/bin/$1"
}

tool() {
	command -v "$1" && return
	case $1 in
	mongod) from_conda "$1" mongodb ;;
	kube-apiserver) from_conda "$1" kubernetes-server ;;
	etcd | docker-compose) from_conda "$1" "$1" ;;
	ansible*) from_debian "$1" ansible-core ;;
	ssh | ssh-* | scp | sftp) from_debian "$1" openssh-client ;;
	ip) from_debian "$1" iproute2 ;;
	nft) from_debian "$1" nftables ;;
	buildah | chromium | pdsh | git | curl | tmux) from_debian "$1" "$1" ;;
	*) die "$1 is not on PATH" ;;
	esac
}

old_bash() { from_conda bash "bash=$1"; }

case ${1:-} in
root | blank | tool | old_bash) "$1" "${2:?name missing}" ;;
*) die "usage: root SUITE | blank SUITE | tool NAME | old_bash X.Y" ;;
esac
