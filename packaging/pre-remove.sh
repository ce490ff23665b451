#!/bin/sh
# Before a removal: it stops and disables the daemons. dpkg and rpm also call it in an upgrade, with other words.
case $1 in remove | 0) ;; *) exit 0 ;; esac
[ -d /run/systemd/system ] || exit 0

{
	systemctl list-units --all --full --plain --no-legend 'cke@*.service' | cut -d' ' -f1
	# An instance that is enabled and stopped need not be loaded.
	find /etc/systemd/system -path '*.wants/cke@*.service' -printf '%f\n'
	printf '%s\n' cke.service cke-localproxy.service
} | sort -u | while read -r unit; do
	# A unit of the same name may be CKE's, or that of another installation.
	if systemctl show -p ExecStart "$unit" | grep -qF "path=${PROGRAMS:-/usr/bin}/cke"; then
		systemctl disable --now --quiet "$unit"
	fi
done
exit 0
