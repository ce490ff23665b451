package rollout

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// target is a rendered service with its hashes, which are costly enough to take once.
type target struct {
	service.Spec
	hashes service.Hashes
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

// render completes the component's own Spec with program digests and the user's parameters.
func (r *rollout) render(n *plan.Node, g service.Generation) target {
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
	return target{Spec: spec, hashes: spec.Hashes()}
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
