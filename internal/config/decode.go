package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/slipway-k8s/slipway/internal/yamlfile"
)

const maxDepth = 64

// setting takes the value of a key, which is neither null nor an alias. name is the key's whole path.
type setting func(value *yaml.Node, name string)

// decoder keeps the first problem, and all warnings.
type decoder struct {
	path     string
	problem  *yamlfile.Error
	warnings []string
}

// texts returns the store's settings that are plain text, by key.
func (c *Config) texts() map[string]*string {
	return map[string]*string{
		"key-file": &c.KeyFile, "prefix": &c.Prefix, "username": &c.Username, "password": &c.Password,
		"tls-ca-file": &c.TLSCAFile, "tls-cert-file": &c.TLSCertFile, "tls-key-file": &c.TLSKeyFile,
		"tls-ca": &c.TLSCA, "tls-cert": &c.TLSCert, "tls-key": &c.TLSKey,
	}
}

// decode sets what the file says. A text is taken as it is written, so the password 007 keeps its zeros.
func (c *Config) decode(path string, data []byte) *yamlfile.Error {
	text, problem := yamlfile.Text(data)
	if problem != nil {
		return problem
	}
	root, problem := yamlfile.Parse(text, maxDepth)
	if problem != nil || root == nil || yamlfile.IsNull(root) {
		return problem
	}
	if root.Kind != yaml.MappingNode {
		return &yamlfile.Error{Line: root.Line, Message: "it must be a YAML mapping (key: value), not " + yamlfile.Describe(root)}
	}
	d := &decoder{path: path}
	settings := map[string]setting{
		"endpoints":       d.list(func(n *yaml.Node, name string) { c.Endpoints = append(c.Endpoints, d.textOf(n, name)) }),
		"timeout":         d.duration(&c.Timeout, 0),
		"serving":         d.serving(&c.Serving),
		"authentication":  d.mapping(map[string]setting{"disabled": d.flag(&c.Serving.AuthenticationDisabled)}),
		"authorization":   d.mapping(map[string]setting{"disabled": d.flag(&c.Serving.AuthorizationDisabled)}),
		"leader-election": d.election(&c.Election),
	}
	for key, text := range c.texts() {
		settings[key] = d.text(text)
	}
	d.mapping(settings)(root, "")
	c.Warnings = d.warnings
	return d.problem
}

func (d *decoder) complain(n *yaml.Node, name, format string, args ...any) {
	d.problem = cmp.Or(d.problem, &yamlfile.Error{Line: n.Line, Message: name + ": " + fmt.Sprintf(format, args...)})
}

func (d *decoder) mapping(settings map[string]setting) setting {
	return func(n *yaml.Node, name string) {
		keys := slices.Sorted(maps.Keys(settings))
		if n.Kind != yaml.MappingNode {
			d.complain(n, name, "must be a mapping (key: value), not %s; its keys are %s", yamlfile.Describe(n), strings.Join(keys, ", "))
			return
		}
		known, prefix := yamlfile.NewKeys(keys), strings.TrimPrefix(name+".", ".")
		complain := func(n *yaml.Node, key, format string, args ...any) { d.complain(n, prefix+key, format, args...) }
		for _, p := range yamlfile.Pairs(n, known.Spelling, complain) {
			if set, value := settings[p.Name], yamlfile.Follow(p.Value); set == nil {
				d.warnOfUnknown(prefix, p, known.Nearest(p.Name))
			} else if !yamlfile.IsNull(value) {
				set(value, prefix+p.Name)
			}
		}
	}
}

func (d *decoder) warnOfUnknown(prefix string, p yamlfile.Pair, nearest string) {
	if strings.HasPrefix(p.Name, "x-") || p.Value.Anchor != "" && nearest == "" {
		return // it only holds anchors
	}
	// In "password:secret", with no space, the secret is part of the key.
	name, _, _ := strings.Cut(p.Name, ":")
	warning := fmt.Sprintf("%s:%d: unknown key %q is ignored", d.path, p.Key.Line, prefix+name)
	if nearest != "" {
		warning += "; did you mean " + nearest + "?"
	}
	d.warnings = append(d.warnings, warning)
}

// list gives each item to set, even a null one.
func (d *decoder) list(set setting) setting {
	return func(n *yaml.Node, name string) {
		if n.Kind != yaml.SequenceNode {
			d.complain(n, name, `must be a list (items after "- ", or in [ ]), not %s`, yamlfile.Describe(n))
			return
		}
		for _, item := range n.Content {
			set(yamlfile.Follow(item), name)
		}
	}
}

func (d *decoder) text(to *string) setting {
	return func(n *yaml.Node, name string) { *to = d.textOf(n, name) }
}

// textOf never quotes the value in a complaint, since it may be a password.
func (d *decoder) textOf(n *yaml.Node, name string) string {
	if n.Kind != yaml.ScalarNode || !strings.HasPrefix(n.ShortTag(), "!!") || n.ShortTag() == "!!binary" {
		d.complain(n, name, "must be a text; put it in quotes")
	}
	if yamlfile.IsNull(n) {
		return ""
	}
	return n.Value
}

func (d *decoder) duration(to *time.Duration, least time.Duration) setting {
	return func(n *yaml.Node, name string) {
		if *to, _ = time.ParseDuration(n.Value); *to <= 0 {
			d.complain(n, name, "must be a positive duration such as 2s")
		} else if *to < least {
			d.complain(n, name, "must be at least %s", least)
		}
	}
}

func (d *decoder) flag(to *bool) setting {
	return func(n *yaml.Node, name string) {
		if *to = strings.EqualFold(n.Value, "true"); !*to && !strings.EqualFold(n.Value, "false") {
			d.complain(n, name, "must be true or false")
		}
	}
}
