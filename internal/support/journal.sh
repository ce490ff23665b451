# Prints one line of facts, and then a service's journal. The arguments are flags that Query.args made.
set -f
units=$1 lines=$2 since=$3 boot=$4 layout=$5
command -v journalctl >/dev/null || { echo "journalctl is not installed" >&2; exit 1; }

# entries prints one short line for each.
entries() { journalctl --quiet --no-pager --output=json --output-fields=PRIORITY "$@" 2>/dev/null; }

facts=$(timeout 5 systemctl list-unit-files --no-legend 'cke-*.service' 2>/dev/null)
test -n "$(entries $units --lines=1)" || facts="$facts unused"
test -z "$boot" || test -n "$(entries $boot --lines=1)" || facts="$facts no-such-boot"
echo $facts

# Given both flags, some releases of systemd print the first lines and others the last. So pass the one that bites.
if test -n "$since" && test "$lines" != all; then
	if test "$(entries $units $boot $since | head -n "$lines" | wc -l)" -lt "$lines"; then lines=all; else since=; fi
fi
exec journalctl --quiet --no-pager --all --utc --no-hostname $units $boot $since --lines="$lines" $layout
