# Pid 1 of a lab host: builds its private root and starts sshd or systemd.
# Reads DIR, ROOTFS, SHARED, NAME, INIT and CONFINE from the environment.
set -eu
mount --make-rprivate /
mount -t overlay overlay -o "lowerdir=$ROOTFS,upperdir=$DIR/upper,workdir=$DIR/work" "$DIR/root"
cd "$DIR/root"
mkdir -p shared .old
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=1777 tmpfs tmp
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev/
mkdir dev/pts run/sshd run/munge
mkdir -m 1777 dev/shm run/lock
mount -t devpts -o newinstance,ptmxmode=666,gid=5,mode=620 devpts dev/pts
ln -s pts/ptmx /proc/self/fd dev/
ln -s fd/0 dev/stdin; ln -s fd/1 dev/stdout; ln -s fd/2 dev/stderr
mount --bind "$SHARED" shared

# The kernel is shared, so its settings are read-only. The boot id is this boot's own.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
[ ! -e proc/sysrq-trigger ] || mount --bind -o ro proc/sysrq-trigger proc/sysrq-trigger
cat proc/sys/kernel/random/uuid >run/.boot_id
mount --bind -o ro run/.boot_id proc/sys/kernel/random/boot_id
mount -t sysfs -o ro sysfs sys
if [ "$INIT" = systemd ]; then
	mount -t cgroup2 cgroup2 sys/fs/cgroup
else
	mount -t tmpfs tmpfs sys/fs/cgroup # empty: looks like cgroup v1 and touches no real cgroup
fi
hostname "$NAME"
pivot_root . .old
cd /
hash -r
umount -l /.old

if [ -e /.first-boot ]; then
	rm -rf /.first-boot /etc/systemd/system/*.target.wants/* /etc/systemd/system/sshd.service /etc/ssh/ssh_host_[er][cs]* \
		/etc/resolv.conf /etc/apt/sources.list.d/*
	echo 'alice:x:4242:4242::/home/alice:/bin/bash' >>/etc/passwd
	echo 'alice:*:19000::::::' >>/etc/shadow
	echo 'alice:x:4242:' >>/etc/group
	chown -R alice: /home/alice
	[ ! -d /etc/munge ] || head -c 128 /dev/urandom >/etc/munge/munge.key
	mkdir -p /etc/systemd/system/multi-user.target.wants
	ln -s /lib/systemd/system/ssh.service /etc/systemd/system/multi-user.target.wants/
	if [ "$INIT" != systemd ]; then
		rm /usr/sbin/reboot /usr/sbin/shutdown
		printf '#!/bin/sh\nkill -USR1 1\n' >/usr/sbin/reboot
		chmod +x /usr/sbin/reboot
		ln -s reboot /usr/sbin/shutdown
	fi
fi
[ ! -d /etc/munge ] || chown munge: /run/munge

# shellcheck disable=SC2086 # CONFINE is a command with its arguments
if [ "$INIT" = systemd ]; then
	exec $CONFINE env -i container=lab /lib/systemd/systemd
fi
exec $CONFINE env -i PATH="$PATH" sh -c '
	trap "exit 0" USR1
	[ ! -x /etc/rc.local ] || /etc/rc.local
	# Under SkewClock, sshd must borrow its shared memory: tidying its own breaks its seccomp rules.
	FAKETIME_SHARED="/faketime_sem_0 /faketime_shm_0" /usr/sbin/sshd -E /var/log/sshd.log
	while :; do sleep 86400 & wait $!; done'
