package unitfile

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/slipway-k8s/slipway/internal/service"
)

var (
	plainName = regexp.MustCompile(`^\w[\w.+-]{0,127}$`)
	digest    = regexp.MustCompile(`^[0-9a-f]{64}$`)
	envName   = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	sysctlKey = regexp.MustCompile(`^\w[\w-]*([./]\w[\w-]*)+$`)
)

// CheckName refuses a name that is not safe as one element of a path and one word of a unit.
func CheckName(what, name string) error {
	if !plainName.MatchString(name) {
		return fmt.Errorf("%s %q is not a name of letters, digits and _.+-", what, name)
	}
	return nil
}

// CheckPath refuses a path that is relative, climbs, or cannot be written on one line.
func CheckPath(p string) error {
	if !path.IsAbs(p) || slices.Contains(strings.Split(p, "/"), "..") || strings.ContainsFunc(p, unicode.IsControl) {
		return fmt.Errorf("%q is not an absolute path free of \"..\" and control characters", p)
	}
	return nil
}

// CheckProgram refuses a program whose Path would be incomplete or lie elsewhere.
func CheckProgram(p service.Program) error {
	err := CheckName("program", p.Name)
	if p.Self {
		return errors.Join(err, CheckName("version", p.Version))
	}
	if !digest.MatchString(p.Digest) {
		return errors.Join(err, fmt.Errorf("program %s: %q is not a SHA-256 digest", p.Name, p.Digest))
	}
	return err
}

func validate(spec service.Spec) error {
	errs := []error{CheckName("service", string(spec.Name))}
	refuse := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if len(spec.Programs) == 0 {
		refuse("it has no program")
	}
	for _, p := range spec.Programs {
		errs = append(errs, CheckProgram(p))
	}
	for _, name := range spec.After {
		errs = append(errs, CheckName("service", string(name)))
	}
	for _, module := range spec.Modules {
		errs = append(errs, CheckName("module", module))
	}
	if spec.User != "" {
		errs = append(errs, CheckName("user", spec.User))
	}
	for _, p := range paths(spec) {
		errs = append(errs, CheckPath(p))
	}
	for _, b := range spec.Binds {
		// systemd 257 takes such a unit, and then fails every start with "Failed to deserialize".
		if path.Clean(b.Source) != path.Clean(b.Destination) && strings.ContainsAny(b.Source+b.Destination, `"'`) {
			refuse("systemd cannot bind %q to %q: use paths without quotation marks", b.Source, b.Destination)
		}
	}
	// Values are left out of these errors, since they may be secret.
	for i, arg := range slices.Concat(spec.Args, spec.ExtraArgs) {
		if !isText(arg) {
			refuse("argument %d holds a NUL or is not UTF-8", i+1)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Env)) {
		if !envName.MatchString(key) {
			refuse("%q is not a name that systemd takes for an environment variable", key)
		} else if !isText(spec.Env[key]) {
			refuse("environment variable %s holds a NUL or is not UTF-8", key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Sysctls)) {
		if !sysctlKey.MatchString(key) || strings.ContainsFunc(spec.Sysctls[key], unicode.IsControl) {
			refuse("sysctl %q has a malformed name or value", key)
		}
	}
	return errors.Join(errs...)
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

func paths(spec service.Spec) []string {
	var all []string
	if spec.LiveEnvFile != "" {
		all = append(all, spec.LiveEnvFile)
	}
	for _, p := range spec.Programs {
		if p.CopyTo != "" {
			all = append(all, p.CopyTo)
		}
	}
	for _, b := range spec.Binds {
		all = append(all, b.Source, b.Destination)
	}
	for _, d := range spec.Dirs {
		all = append(all, d.Path)
	}
	for _, f := range spec.Files {
		all = append(all, f.Path)
	}
	for _, c := range spec.Certificates {
		all = append(all, c.Path)
	}
	return all
}
