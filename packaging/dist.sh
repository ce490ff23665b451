#!/bin/sh
# `make dist`: the files of a release. docs/install.md has the variables.
set -eu
cd "$(dirname "$0")/.."
. packaging/stage.sh

nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
arches=$(echo "${ARCHES:-amd64 arm64}" | tr , ' ')
formats=$(echo "${FORMATS:-deb rpm tar macos}" | tr , ' ')
dist=${DIST:-dist}

wanted() { case " $formats " in *" $1 "*) ;; *) return 1 ;; esac }

# archive NAME packs the folder of that name.
archive() {
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
		--use-compress-program='gzip -n' -cf "$work/out/$1.tar.gz" "$1"
}

for arch in $arches; do
	case $arch in amd64 | arm64) ;; *) fail "ARCHES has \"$arch\"; use amd64 and arm64" ;; esac
done
for format in $formats; do
	case $format in deb | rpm | tar | macos) ;; *) fail "FORMATS has \"$format\"; use deb, rpm, tar and macos" ;; esac
done
mkdir -p "$dist"
prepare
compile_agents
install -D -t "$work/out" "$work"/agents/*
cp "$work/share/slipway/cluster.schema.json" "$work/out/"
cp packaging/nfpm.yaml packaging/*-install.sh packaging/*-remove.sh "$work/"

for arch in $arches; do
	name=slipway-$version-linux-$arch
	if wanted deb || wanted rpm || wanted tar; then
		stage_linux "$arch" "$work/$name"
		ln -sfn "$name" "$work/usr"
	fi
	for format in deb rpm; do
		if wanted $format; then
			say "packing the .$format for $arch"
			stage_units /usr "$work/$name"
			find "$work/$name" -exec touch -h -d "@$SOURCE_DATE_EPOCH" {} +
			(cd "$work" && ARCH=$arch VERSION=$version MAINTAINER=${MAINTAINER:-The Slipway project} \
				go run $nfpm package --packager $format --target out/ >/dev/null)
		fi
	done
	if wanted tar; then
		stage_units /usr/local "$work/$name"
		archive "$name"
	fi
	if wanted macos; then
		name=ckecli-$version-darwin-$arch
		compile darwin "$arch" ./cmd/ckecli
		install -D -t "$work/$name/bin" "bin/darwin-$arch/ckecli"
		cp -R "$work/share" "$work/$name/"
		rm -r "$work/$name/share/man/man8"
		archive "$name"
	fi
done

(cd "$work/out" && sha256sum -- *) >"$work/SHA256SUMS"
mv -f "$work"/out/* "$work/SHA256SUMS" "$dist/"
say "wrote to $dist:"
sed 's/^[^ ]*//' "$dist/SHA256SUMS" >&2
