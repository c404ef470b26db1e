# Prints one line per fact, and changes nothing. A line is "key value", or just
# as a tool prints it where adding a key would take another process.
date '+clock %s'
echo "uid ${EUID:-$(id -u)}"
echo "identity $identity"
if systemd; then echo "systemd yes"; fi

processes 'slurmd|slurmstepd|slurmctld|slurmdbd|sackd|salt-master|chronyd|ntpd|systemd-timesyn'
for pid in $live; do
	read -r name <"/proc/$pid/comm" && echo "process $name"
done 2>/dev/null || :
# Salt's own packages run the master under the name of their Python.
if grep -qszE '^(/[^[:space:]]*/python[0-9.]* )?/[^[:space:]]*/salt-master( [[:print:]]*)?$' /proc/[0-9]*/cmdline; then echo "process salt-master"; fi

for dir in /opt/slurm* /opt/slurm*/current /opt/software/slurm /cm/shared/apps/slurm/current; do
	if [ -d "$dir/bin" ] || [ -d "$dir/sbin" ]; then PATH=$PATH:$dir/sbin:$dir/bin; fi
done
for tool in slurmd srun munged; do
	command -v $tool || :
done
if have slurmd; then
	echo "slurmd-version $(exec slurmd -V 2>&1)"
	slurmd -C 2>/dev/null || :
	if systemd && unit=$(systemctl cat slurmd.service 2>/dev/null); then
		case $unit in
		*systemd-sysv-generator*) ;; # only an init script, which takes no options
		*ExecStart=*'$SLURMD_OPTIONS'*) echo "slurmd-unit yes" ;;
		*) echo "slurmd-unit fixed" ;;
		esac
	fi
fi
for file in /etc/slurm/slurm.conf /etc/slurm-llnl/slurm.conf /usr/local/etc/slurm.conf /opt/slurm/etc/slurm.conf; do
	[ -f $file ] || continue
	echo "slurm-conf $file"
	sed -n 's/^[[:space:]]*[Cc][Ll][Uu][Ss][Tt][Ee][Rr][Nn][Aa][Mm][Ee][[:space:]]*=[[:space:]]*"*\([^[:space:]"#]*\).*/cluster \1/p' $file
	break
done
for file in /etc/default/slurmd /etc/sysconfig/slurmd /etc/default/muster-slurmd; do
	[ ! -f $file ] || sed -n "s/^[^#]*--conf-server[= ]*[\"']*\([^[:space:]\"']*\).*/conf-server \1/p" $file
done

getent passwd "$slurm_user" munge || :

gpus=0
for device in /dev/nvidia[0-9]*; do
	[ ! -e "$device" ] || gpus=$((gpus + 1))
done
if have nvidia-smi; then
	gpus=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU ') || :
elif [ -d /sys/class/kfd ]; then
	gpus=$(cat /sys/class/kfd/kfd/topology/nodes/*/gpu_id 2>/dev/null | grep -vcx 0) || :
fi
echo "gpus $gpus"

for file in /etc/chrony/chrony.conf /etc/chrony.conf /etc/ntpsec/ntp.conf /etc/ntp.conf /usr/lib/systemd/systemd-timesyncd; do
	[ ! -e $file ] || echo "time-file $file"
done
