package rotate

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// guardNewerCAs keeps a store from before a rotation of the CAs off the nodes. All would get the old CAs back
// at one moment, and every running process would refuse the others.
func guardNewerCAs(v *plan.View, p *plan.Plan) {
	catchesUp := switchedMeanwhile(v)
	if !catchesUp && (!v.State.Trust.Exists() || !underUnknownCAs(v)) {
		return
	}
	for i, o := range p.Operations {
		if slices.Contains(kinds[state.KindCA].services, o.Service) && strings.HasPrefix(o.ID, string(o.Service)+"/") {
			p.Operations[i].WaitsFor, p.Operations[i].Settling = "a store that has the cluster's CAs", catchesUp
		}
	}
	if catchesUp {
		return
	}
	p.Add(plan.Operation{
		ID: "unknown-cas", Name: "ca-unknown", Summary: "give the nodes the store's certificate authorities", Reason: "etcd runs under others",
		Problem: "this store is from before the last `ckecli rotate ca`; import a later copy of it. " +
			"If there is none, stop cke-etcd.service on all control planes at once, and the cluster goes back to these CAs",
	})
}

// switchedMeanwhile reports whether the store is a copy from step 2 of a rotation that the cluster has taken further.
// It has the new CAs, and must sign with those before it touches a node, which may no longer trust the old ones.
func switchedMeanwhile(v *plan.View) bool {
	r := v.State.Trust.Rotations[state.KindCA]
	if r.Stage != state.StageTrusting {
		return false
	}
	for _, n := range v.ControlPlanes {
		etcd, _ := n.Service(service.Etcd)
		for _, next := range r.CAs {
			if slices.ContainsFunc(etcd.Certificates, func(c service.CertificateStatus) bool { return c.Problem == "" && c.AuthorityKeyID == next.New.KeyID }) {
				return true
			}
		}
	}
	return false
}

// underUnknownCAs reports whether etcd runs on a control plane, and on none with a certificate that the store could have issued.
func underUnknownCAs(v *plan.View) (unknown bool) {
	known := map[string]bool{}
	for name, ca := range v.State.Trust.CAs {
		known[ca.KeyID] = true
		if next, rotating := v.State.Trust.Rotations[state.KindCA].CAs[name]; rotating {
			known[next.OldKeyID] = true
		}
	}
	for _, n := range v.ControlPlanes {
		etcd, _ := n.Service(service.Etcd)
		for _, c := range etcd.Certificates {
			switch {
			case etcd.State != service.Running || c.Problem != "":
			case known[c.AuthorityKeyID]:
				return false
			default:
				unknown = true
			}
		}
	}
	return unknown
}
