#!/bin/sh
# `make install` and `make uninstall`. It builds as you, and uses sudo only where you may not write.
set -eu
cd "$(dirname "$0")/.."
. packaging/stage.sh

prefix=${PREFIX:-/usr/local}
case $prefix in
[!/]* | *[!A-Za-z0-9_./+@-]*) fail "PREFIX is \"$prefix\"; it goes into the units, so use an absolute path of letters, digits and _ . + @ -" ;;
esac
prefix=${prefix%/}
root=${DESTDIR:-}$prefix
[ "$(uname -s)" = Linux ] || fail "the daemon needs Linux; for ckecli alone, run: go install ./cmd/ckecli"

if [ -z "${DESTDIR:-}" ] && { dpkg-query -S "$root/bin/cke" || rpm -qf "$root/bin/cke"; } >/dev/null 2>&1; then
	fail "$root/bin/cke belongs to a package; remove that with apt or dnf, or give another PREFIX"
fi

sudo=
for nearest in "$root/bin" "$root/lib" "$root/share"; do
	until [ -e "$nearest" ]; do nearest=$(dirname "$nearest"); done
	[ -w "$nearest" ] || sudo=sudo
done

# The packages' scripts look after the units, if this machine's systemd reads them from here.
tell_systemd() {
	case ${DESTDIR:-}:$prefix in
	:/usr | :/usr/local) $sudo env PROGRAMS="$prefix/bin" sh "packaging/$1.sh" remove ;;
	esac
}

if [ "$1" = uninstall ]; then
	# CKE's programs and units have the same names. This folder goes last, so that a removal can be run again.
	[ -d "$root/lib/slipway" ] || fail "Slipway is not installed in $root/; give the PREFIX and DESTDIR that it was installed with"
	tell_systemd pre-remove
	(cd "$root/" && $sudo rm -rf bin/cke bin/ckecli bin/cke-localproxy bin/cke-node share/slipway share/doc/slipway \
		lib/systemd/system/cke.service lib/systemd/system/cke@.service lib/systemd/system/cke-localproxy.service \
		share/man/man1/ckecli.1.gz share/man/man1/ckecli-*.1.gz share/man/man8/cke.8.gz share/man/man8/cke-localproxy.8.gz \
		share/bash-completion/completions/ckecli share/zsh/site-functions/_ckecli share/fish/vendor_completions.d/ckecli.fish)
	$sudo rm -rf "$root/lib/slipway"
	tell_systemd post-remove
	say "removed Slipway from $root/"
	exit
fi

prepare
compile_agents
stage_linux "$(go env GOARCH)" "$work/tree"
stage_units "$prefix" "$work/tree"
$sudo sh packaging/place.sh "$work/tree" "$root"
tell_systemd post-install
say "installed Slipway $version in $root/"
