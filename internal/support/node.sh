# Prints all that a bundle holds of a node, and so is the allow-list. Each part ends with a line of the boundary, its status and its name.
boundary=$1 lines=$2 bytes=$3
shift 3

part() {
	name=$1
	shift
	{ status=$({ { timeout 20 "$@" 2>&1; echo $? >&3; } | tail -c "$bytes" >&4; } 3>&1); } 4>&1
	printf '\n%s %s %s\n' "$boundary" "$status" "$name"
}

journal() {
	test "$lines" -gt 0 || return 0
	name=$1
	shift
	part "$name" journalctl --quiet --no-pager --all --utc --no-hostname --output=short-iso-precise --lines="$lines" "$@"
}

# A host may lack any of these commands, and a dead mount may hang one.
each='for command; do echo "\$ $command"; timeout 4 sh -c "$command"; echo; done'
part host.txt sh -c "$each" sh 'date -u' 'uname -a' 'cat /etc/os-release' 'cat /proc/uptime /proc/loadavg' nproc \
	'grep -E "^(Mem|Swap)" /proc/meminfo' 'grep . /proc/pressure/*' 'stat -fc %T /sys/fs/cgroup' 'systemctl --version' \
	'timedatectl show' 'systemctl --failed --no-pager --no-legend' 'journalctl --list-boots --no-pager --utc | tail' 'journalctl --disk-usage'
part disks.txt sh -c "$each" sh 'df -hl -x tmpfs -x overlay' 'df -il -x tmpfs -x overlay'
part network.txt sh -c "$each" sh 'ip -brief address' 'ip route' 'ip -6 route' 'ss -Hlntup' 'cat /etc/resolv.conf' 'grep . /proc/sys/net/ipv4/ip_forward'

# Neither the environment nor the text of drop-ins, which may set it.
part services.txt systemctl show --no-pager 'cke-*.service' \
	--property=Id,LoadState,ActiveState,SubState,Result,UnitFileState,NRestarts,MainPID,ExecMainCode,ExecMainStatus,ExecMainStartTimestamp,MemoryCurrent,DropInPaths,NeedDaemonReload

for service; do
	unit=cke-$service.service
	path=$(timeout 5 systemctl show --property=FragmentPath --value "$unit" 2>/dev/null)
	test -z "$path" || part "units/$unit" cat "$path"
	# A service that failed and was taken back has no unit, but its journal says why.
	journal "journal/$service.log" --unit="$unit"
done
journal journal/host-containerd.log --unit=containerd.service
journal journal/kernel.log _TRANSPORT=kernel
