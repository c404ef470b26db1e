# muster's config. `muster init FILE` writes one that explains every section.
# After a change: systemctl restart muster. Runs in progress carry on.
#
# Put secrets in /etc/muster/env as NAME=value lines, and refer to them as "${NAME}".
listen: 127.0.0.1
port: 8000
dataDir: /var/lib/muster
