package slipway

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// maxNodeGroups keeps the matching of groups to nodes, which every pass does, cheap.
const maxNodeGroups = 100

// NodeGroup gives the nodes that have certain labels in cluster.yml settings of their own.
type NodeGroup struct {
	Name string `json:"name"`
	// MatchLabels must all be among a node's labels.
	MatchLabels map[string]string  `json:"match_labels"`
	Kubelet     GroupKubeletParams `json:"kubelet,omitzero"`
	Containerd  GroupParams        `json:"containerd,omitzero"`
}

// GroupParams holds what a group adds to the ServiceParams of a component.
type GroupParams struct {
	ExtraArgs  []string          `json:"extra_args,omitempty"`
	ExtraEnv   map[string]string `json:"extra_env,omitempty"`
	ExtraFiles []ExtraFile       `json:"extra_files,omitempty"`
}

// GroupKubeletParams holds what a group adds to the KubeletParams.
type GroupKubeletParams struct {
	GroupParams
	Config ComponentConfig `json:"config,omitempty"`
}

// Matches reports whether the node is in the group.
func (g NodeGroup) Matches(n Node) bool {
	for key, wanted := range g.MatchLabels {
		if value, set := n.Labels[key]; !set || value != wanted {
			return false
		}
	}
	return true
}

// Over returns the options with the group's settings laid over them. It changes neither.
func (g NodeGroup) Over(o Options) Options {
	g.Kubelet.addTo(&o.Kubelet.ServiceParams)
	g.Containerd.addTo(&o.Containerd)
	if len(g.Kubelet.Config) > 0 {
		o.Kubelet.Config = ComponentConfig(overlay(json.RawMessage(o.Kubelet.Config), json.RawMessage(g.Kubelet.Config)))
	}
	return o
}

// OptionsOf returns the options with the node's groups laid over them, in the order of the file.
func (c *Cluster) OptionsOf(n Node) Options {
	options := c.Options
	for _, g := range c.NodeGroups {
		if g.Matches(n) {
			options = g.Over(options)
		}
	}
	return options
}

// addTo replaces the slices and maps of p, since other nodes share them.
func (g GroupParams) addTo(p *ServiceParams) {
	p.ExtraArgs = slices.Concat(p.ExtraArgs, g.ExtraArgs)
	if len(g.ExtraEnv) > 0 {
		env := map[string]string{}
		maps.Copy(env, p.ExtraEnv)
		maps.Copy(env, g.ExtraEnv)
		p.ExtraEnv = env
	}
	p.ExtraFiles = slices.Clone(p.ExtraFiles)
	for _, f := range g.ExtraFiles {
		if i := slices.IndexFunc(p.ExtraFiles, func(old ExtraFile) bool { return old.Path == f.Path }); i >= 0 {
			p.ExtraFiles[i] = f
		} else {
			p.ExtraFiles = append(p.ExtraFiles, f)
		}
	}
}

// overlay merges objects, and lets any other value replace. A null stays, and removes its key when the file is rendered.
func overlay(under, over json.RawMessage) json.RawMessage {
	var merged, top map[string]json.RawMessage
	if json.Unmarshal(under, &merged) != nil || json.Unmarshal(over, &top) != nil || merged == nil || top == nil {
		return over
	}
	for key, value := range top {
		merged[key] = overlay(merged[key], value)
	}
	encoded, _ := json.Marshal(merged) // Its parts were JSON a moment ago.
	return encoded
}

// nodeGroups comes after options, whose files it must know.
func (v *validator) nodeGroups(groups []NodeGroup) {
	if len(groups) > maxNodeGroups {
		v.fail("node_groups", "has %d groups, and may have %d; let nodes with the same settings share one", len(groups), maxNodeGroups)
		return
	}
	names := firstUses{}
	for i, g := range groups {
		at := item("node_groups", i)
		if v.line(at+".name", g.Name) && v.unique(at+".name", g.Name, names) && len(validation.IsDNS1123Label(g.Name)) > 0 {
			v.fail(at+".name", "%q must be at most 63 lower-case letters, digits and '-', with a letter or digit at both ends", g.Name)
		}
		if len(g.MatchLabels) == 0 {
			v.fail(at+".match_labels", "needs at least one label; settings for all nodes belong in options")
		}
		v.labels(at+".match_labels", g.MatchLabels)
		v.groupParams(at, "kubelet", g.Kubelet.GroupParams)
		v.groupParams(at, "containerd", g.Containerd)
		v.kubeletConfig(at+".kubelet.config", g.Kubelet.Config)

		var keys map[string]json.RawMessage
		_ = json.Unmarshal(g.Kubelet.Config, &keys) // kubeletConfig has reported what is no object.
		for _, key := range []string{"cgroupDriver", "clusterDomain"} {
			if _, set := keys[key]; set {
				v.fail(at+".kubelet.config."+key, "cannot be set in a group, since a new label would then break running pods; set it in options.kubelet.config")
			}
		}
	}
}

func (v *validator) groupParams(group, component string, p GroupParams) {
	at := group + "." + component
	v.args(at+".extra_args", p.ExtraArgs)
	v.env(at+".extra_env", p.ExtraEnv)
	v.files(at+".extra_files", p.ExtraFiles, map[string]placedFile{})
	// A group may replace a file of the same component. Two components would undo each other for ever.
	for i, f := range p.ExtraFiles {
		for _, other := range v.writers[f.Path] {
			if !strings.Contains(other.at, "."+component+".") && (other.Content != f.Content || other.FileMode() != f.FileMode()) {
				v.fail(item(at+".extra_files", i)+".path", "%q is also written by %s, with another content or mode", f.Path, other.at)
				break
			}
		}
	}
}

// emptyGroups warns of groups without a node. A template's nodes get more labels from the inventory, so it is spared.
func (v *validator) emptyGroups(c *Cluster) {
	if len(c.NodeGroups) > maxNodeGroups || slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Address == "" }) {
		return
	}
	for i, g := range c.NodeGroups {
		if !slices.ContainsFunc(c.Nodes, g.Matches) {
			v.fail(item("node_groups", i)+".match_labels", "no node has all these labels in this file, so the group %q has no effect", g.Name)
		}
	}
}
