package ssh

import (
	"strings"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
)

// agentDir holds cke-node, named by its digest.
const agentDir = service.ProgramRoot + "/agent"

// The lines by which the script speaks.
const (
	// markerHost is followed by the machine type and the cluster ID, if any. The client answers "DIGEST SIZE".
	markerHost = "slipway-host"
	// markerSend asks for the program's bytes.
	markerSend = "slipway-send"
	// markerReady is the last line before the agent has stdin and stdout.
	markerReady = "slipway-ready"
)

// launchCommand is the only command that a controller runs over SSH.
var launchCommand = commandFor(agentDir, agentapi.ClusterIDFile)

// asRoot returns a command that any login shell reads alike: words in single quotes. The script must
// hold no such quote, and no backslash (fish), newline or exclamation mark (csh).
func asRoot(script string) string {
	const become = `export LC_ALL=C; test "$(id -u)" = 0 && exec sh -c "$1"; exec sudo -n sh -c "$1"`
	return "sh -c '" + become + "' sh '" + script + "'"
}

func commandFor(dir, clusterIDFile string) string {
	return asRoot(strings.Join([]string{
		`set -ef`,
		`umask 022`,
		`export LC_ALL=C PATH="$PATH:/usr/sbin:/usr/bin:/sbin:/bin"`,
		`dir="` + dir + `" claim="` + clusterIDFile + `" id=`,
		`die() { echo "$1" >&2; exit 1; }`,
		`intact() { test -f "$1" && test "$(sha256sum <"$1")" = "$digest  -"; }`,
		`command -v sha256sum >/dev/null || die "sha256sum is missing: install coreutils"`,
		`if test -e "$claim"; then id=$(cat "$claim"); fi`,
		// Start-up files may have left a line unfinished.
		`echo`,
		`echo ` + markerHost + ` $(uname -m) $id`,
		`read -r digest size`,
		`agent="$dir/$digest"`,
		`test -x "$agent" && intact "$agent" || { mkdir -p "$dir"`,
		// What a power cut left behind.
		`find "$dir" -name ".new.*" -mmin +60 -delete 2>/dev/null || true`,
		`new=$(mktemp "$dir/.new.XXXXXX")`,
		`clean() { rm -f "$new"; }`,
		`trap clean EXIT`,
		`trap "exit 1" HUP INT PIPE TERM`,
		`chmod 755 "$new"`,
		`test -x "$new" || die "$dir is mounted noexec: mount it with exec"`,
		`echo ` + markerSend,
		// The client sends nothing more until the next marker, so head cannot read too far.
		`head -c "$size" >"$new"`,
		`intact "$new" || die "cke-node arrived damaged"`,
		`mv -f "$new" "$agent"; }`,
		`echo ` + markerReady,
		`exec "$agent" agent`,
	}, "; "))
}
