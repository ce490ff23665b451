package rollout

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// target is a rendered service with its hashes, which are costly enough to take once.
type target struct {
	// Spec may be shared among nodes and decisions, so nobody may change it.
	*service.Spec
	hashes service.Hashes
	// config is the content of the component's ConfigPath as the status shows it, unless that is the user's own file.
	config slipway.ComponentConfig
	// proven means that the node's own copy of what last worked is meant, with this Spec's live parts.
	proven bool
}

// orProven keeps a node that is not moving on what worked there, where that same generation now renders
// otherwise, as under a new Slipway. The difference then arrives through the rollout, and can be taken back.
func (t target) orProven(have service.Status) target {
	if have.ProvenHash != "" && have.ProvenHash != t.hashes.Restart && have.Proven == t.Generation {
		t.proven, t.hashes.Restart = true, have.ProvenHash
	}
	return t
}

// renderAfresh completes the component's own Spec with program digests and the user's parameters.
func (r *rollout) renderAfresh(n *plan.Node, g service.Generation) target {
	settings := r.Settings(n, g)
	spec := r.Render(n, settings)
	spec.Name, spec.Generation = r.Name, g
	r.pin(spec.Programs, n, settings.Versions)

	params := r.params(settings.Options)
	if r.Klog {
		spec.Args = append(spec.Args, klogArgs(params.Logging, settings.Logging)...)
	}
	spec.ExtraArgs, spec.Env = params.Args(), params.ExtraEnv
	for _, m := range params.ExtraBinds {
		spec.Binds = append(spec.Binds, service.Bind{Source: m.Source, Destination: m.Destination, ReadOnly: m.ReadOnly})
	}
	for _, f := range params.ExtraFiles {
		// The user's file replaces a built-in one at the same path, or the two would undo each other for ever.
		spec.Files = slices.DeleteFunc(spec.Files, func(own service.File) bool { return own.Path == f.Path })
		spec.Files = append(spec.Files, service.File{Path: f.Path, Mode: f.FileMode(), Content: f.Content, Private: true})
	}
	// Most services are the same on most nodes.
	if !reflect.DeepEqual(&spec, r.latest[g].Spec) {
		t := target{Spec: &spec, hashes: spec.Hashes()}
		if i := slices.IndexFunc(spec.Files, func(f service.File) bool { return f.Path == r.ConfigPath && !f.Private }); i >= 0 {
			t.config = slipway.ComponentConfig(hideHeaders(spec.Files[i].Content))
		}
		r.latest[g] = t
	}
	return r.latest[g]
}

func klogArgs(own, cluster slipway.Logging) []string {
	var args []string
	if level := cmp.Or(own.Level, cluster.Level); level != nil {
		args = append(args, "--v="+strconv.Itoa(*level))
	}
	if vmodule := cmp.Or(own.VModule, cluster.VModule); vmodule != "" {
		args = append(args, "--vmodule="+vmodule)
	}
	return args
}
