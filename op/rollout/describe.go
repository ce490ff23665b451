package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// describe adds an installed service to the plan's status.
func (r *rollout) describe(s *slot) {
	status := slipway.ServiceStatus{
		Name: string(r.Name), Running: s.have.State == service.Running, Healthy: s.have.Healthy, Message: s.have.Message,
		Version: s.have.Version, Digest: s.have.Digest, CurrentGeneration: s.have.Proven.Number,
	}
	installed := s.want
	if s.have.Hashes.Restart != installed.hashes.Restart {
		installed = r.render(s.Node, s.have.Generation)
	} else if s.have.Confirmed {
		// Generations that changed nothing here never reached the node, and it has them all the same.
		status.CurrentGeneration = installed.Generation.Number
	}
	if s.have.Hashes.Restart == installed.hashes.Restart {
		status.BuiltInArgs, status.ExtraArgs = installed.Args, hideSecrets(installed.ExtraArgs)
		if len(s.have.Drift) == 0 {
			status.Config = installed.config
		}
	}
	if s.attempt.Error != "" {
		status.LastFailedGeneration, status.LastFailedErrors = s.attempt.Target, []string{s.attempt.Error}
	} else {
		status.TargetGeneration = s.attempt.Target
	}
	r.describeCertificates(s, installed, &status)
	r.addStatus(s.Node, &status)
}

func (r *rollout) addStatus(n *plan.Node, status *slipway.ServiceStatus) {
	if r.plan.Services == nil {
		r.plan.Services = make(map[string][]slipway.ServiceStatus, len(r.Nodes))
	}
	services := r.plan.Services[n.Address]
	if services == nil {
		services = make([]slipway.ServiceStatus, 0, len(n.Report().Services))
	}
	r.plan.Services[n.Address] = append(services, *status)
}

// diffOnce shows a change for the first node that it concerns, and again where node groups make it another.
func (r *rollout) diffOnce(groupChange string, from, to *service.Spec) string {
	if r.showedDiff[groupChange] {
		return ""
	}
	r.showedDiff[groupChange] = true
	unified := string(diff.Diff("now", []byte(specText(from, from)), "wanted", []byte(specText(to, from))))
	if _, hunks, found := strings.Cut(unified, "\n@@"); found {
		return "@@" + hunks
	}
	return ""
}

// specText lists what a Spec holds. Of values that may be secret it tells only whether they differ from before.
func specText(spec, before *service.Spec) string {
	var text strings.Builder
	hidden := func(same bool) string {
		if same {
			return "(hidden)"
		}
		return "(hidden, new)"
	}
	for _, p := range spec.Programs {
		fmt.Fprintf(&text, "program %s %s\n", p.Name, p.Version)
	}
	for _, arg := range slices.Concat(spec.Args, hideSecrets(spec.ExtraArgs)) {
		fmt.Fprintf(&text, "arg %s\n", arg)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		old, had := before.Env[name]
		fmt.Fprintf(&text, "env %s=%s\n", name, hidden(had && old == spec.Env[name]))
	}
	for _, b := range spec.Binds {
		fmt.Fprintf(&text, "bind %s at %s, read-only %t\n", b.Source, b.Destination, b.ReadOnly)
	}
	for _, c := range spec.Certificates {
		fmt.Fprintf(&text, "certificate %s.crt for %s %v %v\n", c.Path, c.Identity.CommonName, c.Identity.DNSNames, c.Identity.Addresses)
	}
	for _, f := range spec.Files {
		if f.Timeless() {
			continue
		}
		fmt.Fprintf(&text, "file %s %04o\n", f.Path, f.Mode)
		if f.Private || f.Secret != "" {
			fmt.Fprintf(&text, "  %s\n", hidden(slices.Contains(before.Files, f)))
			continue
		}
		for line := range strings.Lines(hideHeaders(f.Content)) {
			fmt.Fprintf(&text, "  %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	return text.String()
}
