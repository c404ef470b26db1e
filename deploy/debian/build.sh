#!/bin/bash
# build.sh BINARY VERSION ARCHITECTURE FILE: packs a muster binary as a .deb.
set -euo pipefail
umask 022

here=$(dirname "$0")
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
install -D -m 755 "$1" "$root/usr/bin/muster"
install -D -m 644 -t "$root/usr/lib/systemd/system" "$here/../muster.service"
install -D -m 644 -t "$root/etc/muster" "$here/muster.yaml"
install -D -m 755 -t "$root/DEBIAN" "$here"/{postinst,prerm,postrm}
echo /etc/muster/muster.yaml >"$root/DEBIAN/conffiles"
cat >"$root/DEBIAN/control" <<CONTROL
Package: muster
Version: $2
Architecture: $3
Maintainer: The muster project
Section: admin
Priority: optional
Depends: passwd, init-system-helpers
Recommends: ca-certificates
Suggests: ansible-core
Description: staged SSH jobs and Slurm scaling from Slack, git and cron
CONTROL
dpkg-deb --root-owner-group -Zgzip --build "$root" "$4" >/dev/null
