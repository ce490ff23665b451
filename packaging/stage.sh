# shellcheck shell=sh
# What dist.sh and install.sh share: building the programs, and laying them out as under a prefix.
# It is sourced at the repository's root, and keeps its files in $work.

fail() {
	echo "Error: $*" >&2
	exit 1
}

say() { echo "$*" >&2; }

prepare() {
	command -v go >/dev/null || fail "go is not on PATH; install Go, and run make without sudo, which it calls itself if it must"
	version=${VERSION:-$(sed -n 's/^var Version = "\(.*\)"$/\1/p' internal/version/version.go)}
	version=${version#v}
	printf %s "$version" | grep -Eqzx '[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z][0-9A-Za-z.]*)?' ||
		fail "VERSION is \"$version\"; write it like 1.2.3 or 1.2.3-rc.1"
	ldflags="-s -w -X github.com/slipway-k8s/slipway/internal/version.Version=$version"
	# One time for every file, so that a commit always gives the same bytes.
	SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
	export SOURCE_DATE_EPOCH CGO_ENABLED=0 LC_ALL=C
	unset GOOS GOARCH
	umask 022
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	trap 'exit 1' HUP INT TERM

	say "generating the man pages, completions and schema"
	go run ./packaging/manual "$work/share" "$version"
	install -m 644 cluster.yml.example "$work/share/slipway/"
	mkdir -p "$work/share/doc/slipway"
	cp -R LICENSE ./*.md docs "$work/share/doc/slipway/"
	licences >"$work/share/doc/slipway/LICENSES-THIRD-PARTY"
	chmod -R u=rwX,go=rX "$work/share"
}

# licences prints those of the code that is linked into the programs.
licences() {
	echo "Go $(go env GOROOT)" >"$work/modules"
	GOOS=linux go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' \
		./cmd/cke ./cmd/ckecli ./cmd/cke-localproxy ./cmd/cke-node >>"$work/modules"
	sort -u "$work/modules" | while read -r module folder; do
		for file in "$folder"/LICEN[CS]E* "$folder"/[Ll]icen[cs]e* "$folder"/COPYING* "$folder"/NOTICE*; do
			if [ -f "$file" ]; then
				printf '\n======== %s: %s\n\n' "$module" "${file##*/}"
				cat "$file"
			fi
		done
	done
}

# compile OS ARCH PACKAGE... builds into bin/OS-ARCH, where what is up to date is not linked again.
compile() (
	export GOOS="$1" GOARCH="$2"
	shift 2
	say "building $* for $GOOS/$GOARCH"
	go build -trimpath -ldflags="$ldflags" -o "bin/$GOOS-$GOARCH/" "$@"
)

# Every installation has both, since a controller's nodes may be of either architecture.
compile_agents() {
	for node in amd64 arm64; do
		compile linux $node ./cmd/cke-node
		install -D "bin/linux-$node/cke-node" "$work/agents/cke-node-linux-$node"
	done
}

# stage_linux ARCH FOLDER
stage_linux() {
	compile linux "$1" ./cmd/cke ./cmd/ckecli ./cmd/cke-localproxy
	install -D -t "$2/bin" "bin/linux-$1/cke" "bin/linux-$1/ckecli" "bin/linux-$1/cke-localproxy"
	install -D -t "$2/lib/slipway" "$work"/agents/*
	# A cke-node beside the programs is found first, so one from an earlier installation must not stay.
	ln -s "../lib/slipway/cke-node-linux-$1" "$2/bin/cke-node"
	cp -R "$work/share" "$2/"
}

# stage_units PREFIX FOLDER
stage_units() {
	mkdir -p "$2/lib/systemd/system"
	for unit in static/*.service; do
		sed "s|^ExecStart=/usr/local/|ExecStart=$1/|" "$unit" >"$2/lib/systemd/system/${unit##*/}"
	done
}
