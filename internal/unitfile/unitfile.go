// Package unitfile renders a service.Spec as the files that systemd reads. It does no I/O. Arguments
// and environment reach the program byte for byte, and what cannot be written so is refused.
package unitfile

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/slipway-k8s/slipway/internal/service"
)

// Path is every service's PATH.
const Path = service.LinkDir + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const header = "# Written by Slipway, which undoes any edit.\n"

// UnitPath is where a service's unit goes.
func UnitPath(name service.Name) string { return "/etc/systemd/system/" + name.Unit() }

// WantsPath is the link that enables a service's unit.
func WantsPath(name service.Name) string {
	return "/etc/systemd/system/multi-user.target.wants/" + name.Unit()
}

// EnvPath is where a service's environment goes, out of reach of "systemctl show".
func EnvPath(name service.Name) string {
	return service.StateRoot + "/services/" + string(name) + ".env"
}

// Render returns the unit and, where the Spec calls for them, its environment file and the files that
// restore modules, sysctls and folders under /run at boot.
func Render(spec service.Spec) ([]service.File, error) {
	if err := validate(spec); err != nil {
		return nil, fmt.Errorf("%s: %w", spec.Name.Unit(), err)
	}
	files := []service.File{{Path: UnitPath(spec.Name), Mode: 0o644, Content: header + unit(spec)}}
	if len(spec.Env) > 0 {
		files = append(files, service.File{Path: EnvPath(spec.Name), Mode: 0o600, Content: header + environment(spec.Env), Private: true})
	}
	atBoot := func(prefix string, lines []string) {
		if len(lines) > 0 {
			content := header + strings.Join(lines, "\n") + "\n"
			files = append(files, service.File{Path: prefix + string(spec.Name) + ".conf", Mode: 0o644, Content: content, Live: true})
		}
	}
	var sysctls []string
	for _, key := range slices.Sorted(maps.Keys(spec.Sysctls)) {
		sysctls = append(sysctls, key+" = "+spec.Sysctls[key])
	}
	atBoot("/etc/modules-load.d/cke-", spec.Modules)
	// The last file wins, and hardening guides turn forwarding off in 99-sysctl.conf.
	atBoot("/etc/sysctl.d/99-zz-cke-", sysctls)
	atBoot("/etc/tmpfiles.d/cke-", volatileDirs(spec))
	return files, nil
}

func unit(spec service.Spec) string {
	var b strings.Builder
	line := func(parts ...string) { b.WriteString(strings.Join(parts, "") + "\n") }

	line("[Unit]")
	line("Description=Slipway ", string(spec.Name))
	line("Wants=network-online.target")
	line("After=network-online.target")
	for _, name := range spec.After {
		line("After=", name.Unit())
	}
	// On a disk that mounts late, an empty folder would pass for lost data.
	mounts := slices.Concat([]string{service.ProgramRoot, service.StateRoot}, spec.Mounts)
	for _, dir := range spec.Dirs {
		mounts = append(mounts, dir.Path)
	}
	for _, dir := range mounts {
		line("RequiresMountsFor=", quotePath(dir))
	}
	line("StartLimitIntervalSec=0")

	line("\n[Service]")
	line("Type=exec")
	command := []string{spec.Programs[0].Path()}
	for _, arg := range slices.Concat(spec.Args, spec.ExtraArgs) {
		command = append(command, quoteArgument(arg))
	}
	line("ExecStart=", strings.Join(command, " \\\n  "))
	line("Environment=PATH=", Path)
	if len(spec.Env) > 0 {
		line("EnvironmentFile=", EnvPath(spec.Name))
	}
	if spec.LiveEnvFile != "" {
		line("EnvironmentFile=", strings.ReplaceAll(spec.LiveEnvFile, "%", "%%"))
	}
	if spec.User != "" {
		line("User=", spec.User)
	}
	for _, bind := range spec.Binds {
		if path.Clean(bind.Source) == path.Clean(bind.Destination) {
			continue
		}
		option := "BindPaths="
		if bind.ReadOnly {
			option = "BindReadOnlyPaths="
		}
		line(option, quotePath(bind.Source), ":", quotePath(bind.Destination))
	}
	line("SyslogIdentifier=", string(spec.Name))
	line("Restart=always")
	line("RestartSec=1")
	line("TimeoutStopSec=20")
	// Where systemd may not raise the hard limit, it settles for the highest that it can set.
	line("LimitNOFILE=1048576")
	line("TasksMax=infinity")
	if spec.RunsPods {
		line("Delegate=yes")
		line("KillMode=process")
		line("OOMScoreAdjust=-999")
	}

	line("\n[Install]")
	line("WantedBy=multi-user.target")
	return b.String()
}

func environment(env map[string]string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(env)) {
		value := env[key]
		if key == "PATH" {
			value = strings.TrimSuffix(service.LinkDir+":"+value, ":")
		}
		b.WriteString(key + `="` + escape.Replace(value) + "\"\n")
	}
	return b.String()
}

// volatileDirs lists, for systemd-tmpfiles, the service's folders that a reboot takes away.
func volatileDirs(spec service.Spec) []string {
	var lines []string
	seen := map[string]bool{}
	add := func(dir, mode, user string) {
		if !seen[dir] && (strings.HasPrefix(dir, "/run/") || strings.HasPrefix(dir, "/var/run/")) {
			seen[dir] = true
			lines = append(lines, fmt.Sprintf("d %s %s %s", quotePath(dir), mode, user))
		}
	}
	for _, dir := range spec.Dirs {
		owner := spec.User
		if owner == "" {
			owner = "root"
		}
		add(dir.Path, fmt.Sprintf("%04o", dir.Mode.Perm()), owner)
	}
	for _, probe := range []service.Probe{spec.Readiness, spec.Liveness} {
		if path.Dir(probe.Socket) == service.RunRoot {
			add(service.RunRoot, "0755", "root")
		}
	}
	return lines
}

func quoteArgument(arg string) string {
	var b strings.Builder
	b.WriteByte('"')
	for _, r := range arg {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case r == '%' || r == '$':
			b.WriteString(string(r) + string(r))
		case unicode.IsPrint(r):
			b.WriteRune(r)
		default:
			for _, c := range []byte(string(r)) {
				fmt.Fprintf(&b, `\x%02x`, c)
			}
		}
	}
	b.WriteByte('"')
	return b.String()
}

func quotePath(p string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(p) + `"`
}
