package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rivers"
)

// startNewEtcd is all that follows the point of no return, for as long as any node has its part still to do.
func (s subject) startNewEtcd() {
	if s.Finished && s.DroppedTokenSigners != "" {
		s.renewTokenSecrets()
	}
	if s.Finished && len(s.OldHosts)+len(s.OldCaches) == 0 {
		return
	}
	answers := s.Seen.Etcd.Healthy && (s.Serving || slices.ContainsFunc(s.Seen.Etcd.Members, func(m slipway.EtcdMember) bool { return m.ID == s.MemberID }))
	s.holdOtherWork(answers)

	var open []string
	next := s.Restore
	next.OldHosts = nil
	for _, address := range s.OldHosts {
		if n := s.Node(address); n != nil && s.HoldsOldEtcd(n) {
			next.OldHosts = append(next.OldHosts, address)
			if s.clear(n) {
				open = append(open, n.Name())
			}
		}
	}
	if !s.Serving {
		// No API server starts while its etcd-rivers could take it to an old member.
		next.Serving = answers && !slices.Contains(next.OldHosts, s.Seed) && rivers.EtcdLag(s.View) == ""
		s.awaitSeed(answers)
	} else {
		var waiting int
		next.OldCaches, waiting = s.refreshCaches()
		next.Finished = s.Finished || len(open)+waiting == 0 && s.NeedsAPI() == ""
		if !s.Finished && len(open) > 0 {
			s.report("etcd serves; the old data is still in place on %s; to finish without a node, set its management_state to Unmanaged", strings.Join(open, ", "))
		} else if !s.Finished {
			s.report("etcd serves; %s", cmp.Or(waitingFor(s.NeedsAPI()), fmt.Sprintf("%d of %d nodes have yet to restart what caches objects", waiting, len(s.Nodes))))
		}
	}
	if !plan.SameJSON(next, s.Restore) {
		o := s.operation("record", "record how far the restore is")
		o.Steps = []plan.Step{swap("record-progress", s.State.SetRestored(next))}
		s.plan.Add(o)
	}
}

func waitingFor(what string) string {
	if what == "" {
		return ""
	}
	return "waiting for " + what
}

func (s subject) holdOtherWork(answers bool) {
	s.allow(func(o plan.Operation) bool {
		if n := s.Node(o.Address); n != nil && s.HoldsOldEtcd(n) && (n.Report() != nil && o.Queue == "" || o.Service != "") {
			return false
		}
		switch {
		case s.Serving:
			return true
		case answers:
			return slices.Contains([]service.Name{service.Etcd, service.EtcdRivers, service.Rivers}, o.Service)
		}
		return o.Service == service.Etcd && o.Address == s.Seed
	})
	if s.Finished {
		return
	}
	for i := range s.plan.Operations {
		switch o := &s.plan.Operations[i]; {
		case strings.HasPrefix(o.ID, "upgrade/"), strings.HasPrefix(o.ID, "rotate/"):
			o.WaitsFor = "the restore of etcd to finish"
		case (o.Service == service.ControllerManager || o.Service == service.Scheduler) && !strings.HasPrefix(o.Name, "program-"):
			// Started before an API server is ready, the controller manager exits holding its lease.
			o.WaitsFor = cmp.Or(o.WaitsFor, s.NeedsAPI())
		}
	}
}

// clear rids a node of the old etcd, and reports whether that can be done now.
func (s subject) clear(n *plan.Node) bool {
	if !s.available(n) {
		return n.Seen.Connecting
	}
	o, action := s.onNode(n, "clear", "put the old etcd data away on "+n.Name(), controlPlane), agentapi.KeepOldData
	if n.Address == s.Seed && !s.Serving {
		o.Summary, action = "put the new etcd data in place on "+n.Name(), agentapi.PlaceNewData
		if n.RestoreMarks().Staged != s.Revision {
			return true
		}
	}
	address := n.Address
	o.Steps = append(stopSteps(n),
		plan.Step{Name: "remove-etcd", Run: func(ctx context.Context, w plan.World) error { return w.Nodes.Node(address).Remove(ctx, service.Etcd) }},
		s.act(n, action),
	)
	s.plan.Add(o)
	return true
}

// awaitSeed keeps the plan from being empty, and says what to do if the first member cannot start.
func (s subject) awaitSeed(answers bool) {
	name := s.NameOf(s.Seed)
	s.report("starting the new etcd on %s", name)
	o := s.operation("seed", "wait for the new etcd")
	o.WaitsFor, o.Settling = "its first member, on "+name, true
	switch n := s.Node(s.Seed); {
	case answers:
		o.WaitsFor = cmp.Or(rivers.EtcdLag(s.View), "the restore's record")
	case n != nil && n.Seen.Connecting:
	case n == nil || !s.available(n) || n.RestoreMarks().Staged != s.Revision && (s.HoldsOldEtcd(n) || !etcd.HasData(s.View, n)):
		o.Problem = fmt.Sprintf("the new data is on %s alone, and cannot be had there now; bring it back, restore again, or go back to data that `ckecli etcd status` lists with `ckecli etcd recover`", name)
	}
	s.plan.Add(o)
}

// refreshCaches restarts what remembers the old objects. It returns the nodes that have that still to do, and how many of them can.
func (s subject) refreshCaches() (left []string, waiting int) {
	for _, address := range s.OldCaches {
		n := s.Node(address)
		if n == nil || n.RestoreMarks().Refreshed >= s.Revision {
			continue
		}
		caching := s.cachingServices(n)
		if n.Report() != nil && len(caching) == 0 {
			continue
		}
		left = append(left, address)
		if n.Seen.Connecting || s.available(n) {
			waiting++
		}
		if s.available(n) {
			s.refresh(n, caching)
		}
	}
	if waiting > 0 && s.NeedsAPI() == "" {
		// A fleet's list is not written again for each node.
		return s.OldCaches, waiting
	}
	return left, waiting
}

func (s subject) cachingServices(n *plan.Node) (names []service.Name) {
	if n.Has(service.Kubelet) && s.Manages(nil, s.Cluster.Options.Kubelet.ManagementState) {
		names = append(names, service.Kubelet)
	}
	if n.Has(service.Proxy) && s.Manages(nil, s.Cluster.Options.Proxy.ManagementState) {
		names = append(names, service.Proxy)
	}
	return names
}

func (s subject) refresh(n *plan.Node, caching []service.Name) {
	o, address := s.onNode(n, "refresh", "restart what caches objects on "+n.Name(), caching), n.Address
	o.Phase, o.WaitsFor, o.Settling = slipway.PhaseK8sStart, s.NeedsAPI(), !s.Finished
	o.Claims = append(o.Claims, plan.Claim{Name: "restore/refresh", Limit: s.MaxConcurrentUpdates})
	for _, name := range caching {
		o.Steps = append(o.Steps, plan.Step{Name: "restart-" + string(name), Run: func(ctx context.Context, w plan.World) error {
			return w.Nodes.Node(address).Restart(ctx, name)
		}})
	}
	o.Steps = append(o.Steps, s.act(n, agentapi.MarkRefreshed))
	s.plan.Add(o)
}

// renewTokenSecrets mends the Secrets that came back with tokens of a dropped key. Kubernetes replaces no token that is there.
func (s subject) renewTokenSecrets() {
	o, signers, next := s.operation("tokens", "renew the tokens in service accounts' Secrets"), s.DroppedTokenSigners, s.Restore
	next.DroppedTokenSigners = ""
	o.Reason, o.Phase, o.WaitsFor = s.Source+" is from before `ckecli rotate service-account-key`", slipway.PhaseK8sMaintain, s.NeedsKube()
	if !slices.ContainsFunc(s.Hosts, func(n *plan.Node) bool { return n.Healthy(service.ControllerManager) }) {
		o.WaitsFor = "a healthy kube-controller-manager"
	}
	o.Steps = []plan.Step{plan.RenewTokenSecrets(signers), swap("record-progress", s.State.SetRestored(next))}
	s.plan.Add(o)
}
