#!/bin/sh
# After an installation or an upgrade: it restarts the daemons that run, and starts and enables none.
[ -d /run/systemd/system ] || exit 0
programs=${PROGRAMS:-/usr/bin}

systemctl daemon-reload
for unit in $(systemctl list-units --state=active --full --plain --no-legend cke.service 'cke@*.service' cke-localproxy.service | cut -d' ' -f1); do
	if systemctl show -p ExecStart "$unit" | grep -qF "path=$programs/cke"; then
		systemctl try-restart "$unit" || echo "Warning: $unit did not start again; see journalctl -u $unit" >&2
	fi
done

for unit in cke.service cke-localproxy.service; do
	if [ -f "/etc/systemd/system/$unit" ] && ! systemctl show -p ExecStart $unit | grep -qF "path=$programs/cke"; then
		echo "Warning: /etc/systemd/system/$unit runs another program than $programs/${unit%.service}; delete it to use the installed unit" >&2
	fi
done
if [ "$programs" = /usr/bin ] && [ -e /usr/local/bin/ckecli ]; then
	echo "Warning: /usr/local/bin/ckecli comes before this package's on PATH; remove that installation" >&2
fi
exit 0
