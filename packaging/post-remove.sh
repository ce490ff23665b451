#!/bin/sh
# After a removal or a purge. It deletes nothing: without its store and key file, a cluster cannot be managed.
case $1 in remove | purge | 0) ;; *) exit 0 ;; esac
if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
for folder in /var/lib/cke /var/lib/cke-instances/*; do
	if [ -d "$folder" ]; then echo "$folder stays, with the store and key file that it may hold"; fi
done
exit 0
