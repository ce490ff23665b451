package slipway

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// FieldError is a problem with one field of a cluster.
type FieldError struct {
	// Path is the field's place in cluster.yml, such as nodes[3].address or
	// nodes[3].labels[tier].
	Path    string
	Message string
}

func (e FieldError) Error() string { return e.Path + ": " + e.Message }

// FieldErrors is the error that Validate returns. It prints one problem a line.
type FieldErrors []FieldError

func (errs FieldErrors) Error() string {
	lines := make([]string, len(errs))
	for i, e := range errs {
		lines[i] = e.Error()
	}
	return strings.Join(lines, "\n")
}

// Validate returns nil, or every problem of the cluster as [FieldErrors].
// Its messages never quote an argument, an environment value or a file's content.
func (c *Cluster) Validate() error {
	var v validator
	return v.cluster(c, func() []nodeAddress { return v.nodes(c.Nodes, len(c.SSH.ConfigFiles) > 0) })
}

// cluster checks all that a cluster and a template have in common.
func (v *validator) cluster(c *Cluster, checkNodes func() []nodeAddress) error {
	v.line("name", c.Name)
	v.network(c, checkNodes())
	for i, key := range c.ControlPlaneTolerations {
		v.labelKey(item("control_plane_tolerations", i), key)
	}
	v.version(c.KubernetesVersion)
	v.artifacts(c.Artifacts)
	v.ssh(c.SSH)
	v.apiExtraNames(c.APIExtraNames)
	v.httpProxy(c.HTTPProxy)
	v.registries(c.Registries)
	v.images(c)
	v.certificateLifetime(c.Certificates)
	v.backup(c.Backup)
	v.managementState("management_state", c.ManagementState)
	v.logging("logging", c.Logging)
	v.options(&c.Options)
	v.authentication(c)
	v.nodeGroups(c.NodeGroups)
	v.reboot(c.Reboot)
	v.repair(c.Repair)
	if key := c.Sabakan.SpareNodeTaintKey; key != "" {
		v.labelKey("sabakan.spare_node_taint_key", key)
	}
	v.atLeast("sabakan.replace_control_plane_after_seconds", c.Sabakan.ReplaceControlPlaneAfterSeconds, 1)
	v.restMappings(c.TrustedRESTMappings)
	v.namespaces("allowed_namespaces", c.AllowedNamespaces)
	if len(v.errs) == 0 {
		return nil
	}
	return v.errs
}

// Warnings returns the settings that are valid but unwise.
func (c *Cluster) Warnings() []FieldError {
	var v validator
	if n := len(c.ControlPlanes()); n > 0 && n%2 == 0 {
		v.fail("nodes", "%d control planes survive no more failures than %d would; use an odd number", n, n-1)
	}
	v.emptyGroups(c)
	v.shortCertificates(c)
	v.idlePullPolicies(c)
	v.openToAnonymous(c.Options.APIServer)
	return v.errs
}

// validator collects problems. Its methods take the field's path first.
type validator struct {
	errs FieldErrors
	// writers holds the extra_files seen so far, by path.
	writers map[string][]placedFile
}

func (v *validator) fail(at, format string, args ...any) {
	v.errs = append(v.errs, FieldError{Path: at, Message: fmt.Sprintf(format, args...)})
}

func item(at string, index int) string { return at + "[" + strconv.Itoa(index) + "]" }

func entry(at, key string) string { return at + "[" + key + "]" }

// firstUses maps a value that must be unique to the path where it first appeared.
type firstUses map[string]string

func (v *validator) unique(at, value string, seen firstUses) bool {
	first, used := seen[value]
	if used {
		v.fail(at, "%q is already used by %s", value, first)
	} else {
		seen[value] = at
	}
	return !used
}

// line requires one line of text.
func (v *validator) line(at, text string) bool {
	switch {
	case strings.TrimSpace(text) == "":
		v.fail(at, "is required")
	case strings.ContainsFunc(text, unicode.IsControl):
		v.fail(at, "must not hold a line break, NUL or other control character")
	default:
		return true
	}
	return false
}

func (v *validator) noNUL(at, text string) {
	if strings.ContainsRune(text, 0) {
		v.fail(at, "holds a NUL character, which cannot be passed to a program")
	}
}

// oneOf accepts the empty string too.
func (v *validator) oneOf(at, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		v.fail(at, "%q is not one of %s", value, strings.Join(allowed, ", "))
	}
}

func (v *validator) atLeast(at string, value *int, least int) {
	if value != nil && *value < least {
		v.fail(at, "must be at least %d, not %d", least, *value)
	}
}

func (v *validator) absolutePath(at, name string) bool {
	switch {
	case !v.line(at, name):
	case !path.IsAbs(name):
		v.fail(at, "%q must be an absolute path", name)
	case path.Clean(name) != name:
		v.fail(at, "write %q as %q", name, path.Clean(name))
	default:
		return true
	}
	return false
}

var plainFileName = regexp.MustCompile(`^[0-9A-Za-z_.-]{1,255}$`)

func (v *validator) fileName(at, name string) {
	if !plainFileName.MatchString(name) || name == "." || name == ".." {
		v.fail(at, "%q must be a plain file name of letters, digits, '_', '.' and '-'", name)
	}
}

func (v *validator) dnsName(at, name string) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		v.fail(at, "%q must be a DNS name: at most 253 lower-case letters, digits, '-' and '.', "+
			"with a letter or digit at both ends of each part", name)
	}
}

func (v *validator) namespaces(at string, names []string) {
	seen := firstUses{}
	for i, name := range names {
		if v.unique(item(at, i), name, seen) && len(validation.IsDNS1123Label(name)) > 0 {
			v.fail(item(at, i), "%q must be the name of one namespace: at most 63 lower-case letters, digits and '-', with no pattern", name)
		}
	}
}

func (v *validator) managementState(at string, state ManagementState) {
	v.oneOf(at, string(state), string(Managed), string(Unmanaged), string(Removed))
}

const oldestMinor, newestMinor = 34, 37

var versionPattern = regexp.MustCompile(`^1\.([1-9][0-9]{0,2})(\.(0|[1-9][0-9]{0,2}))?$`)

func (v *validator) version(version string) {
	if version == "" {
		return
	}
	match := versionPattern.FindStringSubmatch(version)
	if match == nil {
		v.fail("kubernetes_version", "%q is not a version such as 1.35 or 1.35.4", version)
	} else if minor, _ := strconv.Atoi(match[1]); minor < oldestMinor || minor > newestMinor {
		v.fail("kubernetes_version", "%s is not supported; use 1.%d to 1.%d", version, oldestMinor, newestMinor)
	}
}

func (v *validator) restMappings(mappings []TrustedRESTMapping) {
	seen := firstUses{}
	for i, m := range mappings {
		at := item("trusted_rest_mappings", i)
		v.line(at+".version", m.Version)
		v.line(at+".kind", m.Kind)
		v.line(at+".resource", m.Resource)
		v.unique(at, m.Group+"/"+m.Version+"/"+m.Kind, seen)
	}
}
