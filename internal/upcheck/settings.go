package upcheck

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
)

// usage is what the cluster file gives one program on some of the nodes.
type usage struct {
	program service.Name
	flags   []setting
	// gates holds the feature gates that take effect. etcd has none here, since it judges them with its flags.
	gates []setting
}

// setting is a flag with its value, or a feature gate.
type setting struct {
	// name is "--flag" or "Gate", and at the field of the cluster file that holds it.
	name, at string
	// words is what to pass for it.
	words []string
	// masked means that words has a stand-in for the value.
	masked bool
}

// usages lists the settings of the programs that Slipway upgrades. The kubelet has one for each mix of groups that a node is in.
func usages(c *slipway.Cluster) (all []usage) {
	add := func(program service.Name, state slipway.ManagementState, flags, gates []setting) {
		if state != slipway.Unmanaged && state != slipway.Removed && len(flags)+len(gates) > 0 {
			all = append(all, usage{program, flags, lastOfEach(gates)})
		}
	}
	controlPlane := func(program service.Name, key string, p slipway.ServiceParams) {
		flags := flagsOf("options."+key, p.ExtraArgs)
		add(program, p.ManagementState, flags, gatesOfFlags(flags))
	}
	o := c.Options
	add(service.Etcd, o.Etcd.ManagementState, flagsOf("options.etcd", o.Etcd.ExtraArgs), nil)
	controlPlane(service.APIServer, "kube-api", o.APIServer.ServiceParams)
	controlPlane(service.ControllerManager, "kube-controller-manager", o.ControllerManager)
	controlPlane(service.Scheduler, "kube-scheduler", o.Scheduler.ServiceParams)
	for _, groups := range mixes(c) {
		flags, gates := flagsOf("options.kubelet", o.Kubelet.ExtraArgs), gatesOfConfig("options.kubelet", o.Kubelet.Config, nil)
		for _, i := range groups {
			at, own := fmt.Sprintf("node_groups[%d].kubelet", i), c.NodeGroups[i].Kubelet
			flags, gates = append(flags, flagsOf(at, own.ExtraArgs)...), gatesOfConfig(at, own.Config, gates)
		}
		add(service.Kubelet, o.Kubelet.ManagementState, flags, append(gates, gatesOfFlags(flags)...))
	}
	if !o.Proxy.Disable {
		// With a configuration file, kube-proxy ignores --feature-gates.
		const at = "options.kube-proxy"
		add(service.Proxy, o.Proxy.ManagementState, flagsOf(at, o.Proxy.ExtraArgs), gatesOfConfig(at, o.Proxy.Config, nil))
	}
	return all
}

// mixes lists the distinct sets of groups that nodes are in, as indexes.
func mixes(c *slipway.Cluster) (all [][]int) {
	for _, n := range c.Nodes {
		var groups []int
		for i, g := range c.NodeGroups {
			if g.Matches(n) {
				groups = append(groups, i)
			}
		}
		all = append(all, groups)
	}
	slices.SortFunc(all, slices.Compare)
	return slices.CompactFunc(all, slices.Equal)
}

// flagSyntax tells a flag from a value such as -999.
var flagSyntax = regexp.MustCompile(`^--?[A-Za-z][^=]*`)

// standIn replaces a secret value. It is also a number and a truth value.
const standIn = "1"

// flagsOf pairs each flag with the words after it. It leaves out whatever could undo a probe's own flags.
func flagsOf(component string, extraArgs []string) (flags []setting) {
	for _, word := range (slipway.ServiceParams{ExtraArgs: extraArgs}).Args() {
		if word == "--" {
			break
		}
		if name := flagSyntax.FindString(word); name != "" {
			f := setting{name: name, at: component + ".extra_args", words: []string{word}, masked: service.SecretFlag(word) != ""}
			if f.masked && word != name {
				f.words[0] = name + "=" + standIn
			}
			flags = append(flags, f)
		} else if len(flags) > 0 {
			last := &flags[len(flags)-1]
			if last.masked {
				word = standIn
			}
			last.words = append(last.words, word)
		}
	}
	return slices.DeleteFunc(flags, func(f setting) bool { return f.is("help", "h", "version") })
}

// is reports whether the flag has one of the names, however it is spelled.
func (s setting) is(names ...string) bool {
	return slices.Contains(names, strings.ReplaceAll(strings.TrimLeft(s.name, "-"), "_", "-"))
}

// value is what follows the flag's name.
func (s setting) value() string {
	if _, value, joined := strings.Cut(s.words[0], "="); joined || len(s.words) == 1 {
		return value
	}
	return s.words[1]
}

func gate(at, name, value string) setting {
	return setting{name: name, at: at, words: []string{"--feature-gates=" + name + "=" + value}}
}

func gatesOfFlags(flags []setting) (gates []setting) {
	for _, f := range flags {
		if !f.is("feature-gates") {
			continue
		}
		for pair := range strings.SplitSeq(f.value(), ",") {
			if name, value, ok := strings.Cut(pair, "="); ok {
				gates = append(gates, gate(f.at, strings.TrimSpace(name), strings.TrimSpace(value)))
			}
		}
	}
	return gates
}

// gatesOfConfig lays a configuration's featureGates over gates. A null takes one away, or all.
func gatesOfConfig(component string, config slipway.ComponentConfig, gates []setting) []setting {
	parsed := struct {
		FeatureGates map[string]*bool `json:"featureGates"`
	}{map[string]*bool{}}
	_ = json.Unmarshal(config, &parsed) // It is empty or has been validated.
	if parsed.FeatureGates == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(parsed.FeatureGates)) {
		gates = slices.DeleteFunc(gates, func(g setting) bool { return g.name == name })
		if on := parsed.FeatureGates[name]; on != nil {
			gates = append(gates, gate(component+".config.featureGates", name, fmt.Sprint(*on)))
		}
	}
	return gates
}

func lastOfEach(gates []setting) (last []setting) {
	for i, g := range gates {
		if !slices.ContainsFunc(gates[i+1:], func(later setting) bool { return later.name == g.name }) {
			last = append(last, g)
		}
	}
	return last
}

func wordsOf(settings ...setting) (words []string) {
	for _, s := range settings {
		words = append(words, s.words...)
	}
	return words
}
