# The caller sets:
#   apt_sets, dnf_sets   lines of package names; the first line on offer is taken
#   versions             acceptable version prefixes for a line's first package, best first
#   apt_mirror, dnf_mirror, dnf_key
#   units                units that must not end up enabled

# choose reads the versions on offer, newest first, and prints the best acceptable one.
choose() {
	offered=$(cat)
	for prefix in $versions; do
		for version in $offered; do
			case ${version#*:} in "$prefix" | "$prefix"[!0-9]*) echo "$version" && return ;; esac
		done
	done
}

# pick OFFERS SETS sets $packages and $version. OFFERS lists a package's versions.
pick() {
	seen=
	while read -r packages; do
		version=
		[ -n "$versions" ] || return 0
		offers=$($1 "${packages%% *}")
		version=$(echo "$offers" | choose)
		[ -z "$version" ] || return 0
		seen="$seen $offers"
	done <<-END
		$2
	END
	die "the package repositories have no ${2%%[!a-z-]*} of version $(echo $versions | sed 's/ / or /g');" \
		"they offer: $(echo $seen | sed 's/^$/none/'). Set the pool's mirror to a repository that has one."
}

apt_offers() {
	apt-cache $options madison "$1" 2>/dev/null | awk -F'|' '/Packages/ { print $2 }'
}

apt_has() {
	for package; do
		case $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) in installed) ;; *) return 1 ;; esac
	done
}

# Debian's packages enable their units even when they may not start them.
disable_units() {
	for unit in $units; do disable; done
}

with_apt() {
	if [ -z "$versions" ] && apt_has $apt_sets; then return; fi
	export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
	work=$(mktemp -d)
	chmod 755 "$work"
	# An install that fails or is cancelled may have enabled a unit by then.
	trap 'rm -rf "$work"; restore /usr/sbin/policy-rc.d; disable_units' EXIT
	trap 'exit 1' HUP INT TERM
	options="-o DPkg::Lock::Timeout=120 -o Dpkg::Use-Pty=0 -o Acquire::Retries=1 -o Acquire::http::Timeout=10"
	if [ -n "$apt_mirror" ]; then
		# The mirror gets lists of its own, so the host's sources stay as they are.
		echo "$apt_mirror" >"$work/sources.list"
		mkdir -p "$work/lists/partial" "$work/none"
		options="$options -o Dir::Etc::SourceList=$work/sources.list -o Dir::Etc::SourceParts=$work/none"
		options="$options -o Dir::State::Lists=$work/lists -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache="
		apt-get $options -o APT::Update::Error-Mode=any -qq update ||
			die "the pool's apt mirror cannot be read from this host. Check the mirror setting and the route to it."
	else
		# One broken repository must not stop an install from the others.
		apt-get $options -qq update || :
	fi
	pick apt_offers "$apt_sets"
	if [ -n "$version" ]; then
		# A pin, unlike name=version, also holds the package's siblings to that version.
		{
			printf 'Package: /./\nPin: version %s\nPin-Priority: 999\n\n' "$version"
			cat /etc/apt/preferences 2>/dev/null || :
		} >"$work/preferences"
		options="$options -o Dir::Etc::Preferences=$work/preferences"
	fi
	put /usr/sbin/policy-rc.d 755 '' printf '#!/bin/sh\nexit 101\n'
	apt-get $options -o Dpkg::Options::=--force-confold -qq -y --no-install-recommends --no-remove --no-upgrade install $packages </dev/null ||
		die "apt could not install $packages. Check the names, and the host's repositories or the pool's mirror."
}

dnf_offers() {
	dnf $options -q repoquery --available --qf '%{version}-%{release}\n' "$1" | sort -rV
}

with_dnf() {
	if [ -z "$versions" ] && rpm -q --whatprovides $dnf_sets >/dev/null 2>&1; then return; fi
	export SYSTEMD_OFFLINE=1
	options=
	if [ -n "$dnf_mirror" ]; then
		options="--repofrompath=muster,$dnf_mirror --repo=muster --setopt=muster.gpgcheck=1"
		[ -z "$dnf_key" ] || options="$options --setopt=muster.gpgkey=$dnf_key"
	fi
	pick dnf_offers "$dnf_sets"
	set -- $packages
	first=$1
	shift
	dnf $options -q -y --setopt=install_weak_deps=False install "$first${version:+-$version}" "$@" </dev/null ||
		die "dnf could not install $packages. Check the names, and the host's repositories or the pool's mirror."
	unset SYSTEMD_OFFLINE
}

set -f
if have apt-get; then
	with_apt
elif have dnf; then
	with_dnf
else
	die "this host has neither apt nor dnf. Install ${apt_sets%%[!a-z -]*} on it by hand."
fi
set +f
disable_units
