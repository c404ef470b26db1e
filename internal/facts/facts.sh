# Prints "key value" lines and changes nothing. Any tool may be missing.
export LC_ALL=C
exec 2>/dev/null
unset OMP_NUM_THREADS OMP_THREAD_LIMIT # nproc obeys them

echo "uname $(uname -rm)"
echo "cpus $(getconf _NPROCESSORS_ONLN || nproc)"
sed -n '/^model name/{s/^[^:]*:/cpu/p;q;}' /proc/cpuinfo
sed -n 's/^MemTotal:/memory/p' /proc/meminfo
sed -n 's/^PRETTY_NAME=/os /p' /etc/os-release
echo "disks $(lsblk -Jb -o NAME,TYPE,SIZE,MOUNTPOINT | tr -d '\n')"
# nvidia-smi hangs when a GPU has fallen off the bus.
if gpus=$(timeout 10 nvidia-smi --query-gpu=memory.total,name --format=csv,noheader,nounits); then
	printf '%s\n' "$gpus" | sed 's/^/gpu /'
fi
# Display controllers and accelerators.
for device in $(grep -lE '^PCI_CLASS=(3|12)[0-9A-F]{4}$' /sys/bus/pci/devices/*/uevent); do
	sed -n 's/^PCI_ID=/pci /p' "$device"
done
echo end
