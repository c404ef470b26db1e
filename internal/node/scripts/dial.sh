# dial NUMBER HOST PORT SECONDS LISTEN connects with whatever tool the host has and prints
#   dial NUMBER STATUS TEXT
# STATUS 0 is connected, and TEXT is then what the peer said first, in hex, if
# LISTEN is 1. 124 is a timeout. Otherwise TEXT is the tool's complaint.
dial() {
	status=0
	if have bash && have timeout; then
		text=$(exec timeout "$4" bash -c 'exec 3<>"/dev/tcp/$0/$1" || exit 1
			[ "$2" = 0 ] || timeout 1 dd bs=1 count=10 <&3 2>/dev/null | od -An -tx1' "$2" "$3" "$5" 2>&1) || status=$?
	elif have python3; then
		text=$(python3 -c '
import socket, sys
host, port, seconds, listen = sys.argv[1:]
try:
    peer = socket.create_connection((host, int(port)), float(seconds))
except socket.timeout:
    sys.exit(124)
except OSError as error:
    sys.exit(str(error))
peer.settimeout(1)
try:
    print(peer.recv(10).hex() if listen == "1" else "")
except OSError:
    pass' "$2" "$3" "$4" "$5" 2>&1) || status=$?
	elif have nc; then
		if text=$(nc -v -z -w "$4" "$2" "$3" 2>&1 </dev/null); then
			text=
			[ "$5" = 0 ] || text=$(sleep 1 | nc -w 1 "$2" "$3" 2>/dev/null | dd bs=1 count=10 2>/dev/null | od -An -tx1)
		else
			status=1
		fi
	else
		status=127 text=
	fi
	set -f
	echo dial "$1" "$status" $text
}
