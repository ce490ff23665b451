#!/bin/sh
# place.sh TREE ROOT copies all files beside their places, and only then renames them. So a full disk leaves the old
# installation whole, and a program that runs is replaced. Folders that exist, or links to them, stay as they are.
set -eu
umask 022
tree=$1 root=$2
files=$(cd "$tree" && find . ! -type d)

# each FUNCTION calls it with a file and its place.
each() {
	printf '%s\n' "$files" | while IFS= read -r file; do "$1" "$tree/$file" "$root/${file#./}"; done
}
copy() {
	mkdir -p "${2%/*}"
	cp -PT --remove-destination "$1" "$2.slipway-new"
}
rename() { mv -fT "$2.slipway-new" "$2"; }
discard() { rm -f "$2.slipway-new" 2>/dev/null || true; }

trap 'each discard' EXIT
trap 'exit 1' HUP INT TERM
each copy
each rename
trap - EXIT
