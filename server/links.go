package server

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/etcdclient"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/queue"
	"github.com/slipway-k8s/slipway/op/resource"
)

// syncPatience bounds the wait for the watches on an API server that is said to be healthy.
const syncPatience = 5 * time.Second

// scope is what links follow.
type scope struct {
	workers, etcd, watches bool
}

var wholeCluster = scope{workers: true, etcd: true, watches: true}

// links are the lasting connections to the nodes, and through them to etcd and the API servers.
type links struct {
	caller      agentapi.Caller
	fleet       *fleet.Fleet
	etcd        *etcdclient.Client
	kube        *kube.Client
	credentials *credentials
	follows     scope
	// aimed is the state that the fleet was last set from, and kindsOf the same for the watches on resources.
	aimed, kindsOf *state.State
	machines       []slipway.Node
	outages        observed.Outages
	// artifacts is set before the fleet has a node, and read as each connects.
	artifacts atomic.Pointer[slipway.Artifacts]
}

func newLinks(o Options, caller agentapi.Caller, wake func(), follows scope) *links {
	l := &links{caller: caller, follows: follows, credentials: cmp.Or(o.credentials, &credentials{authority: o.Authority})}
	reach := fleet.Options{Caller: caller, Pins: o.Store, Passphrases: o.Passphrases, Artifacts: artifact.NewCache(o.CacheDir, o.secrets()), Wake: wake}
	reach.Agent = func(ctx context.Context, arch string) (artifact.Agent, error) {
		return reach.Artifacts.NodeAgent(ctx, delivery.Source(*l.artifacts.Load()), arch)
	}
	if o.Authority != nil {
		reach.Keys = o.Authority.LoginKeys
	}
	l.fleet = fleet.New(reach)
	l.etcd = etcdclient.New(etcdclient.Options{Dial: l.fleet.Dial, TLS: l.credentials.forEtcd, Hold: l.fleet.HoldEtcdClients, ClusterID: caller.ClusterID, Wake: wake})
	l.kube = kube.New(kube.Options{Dial: l.fleet.Dial, TLS: l.credentials.forKubernetes, Wake: wake, Objects: resource.Refs(), Blind: !follows.watches})
	return l
}

func (l *links) close() {
	l.kube.Close()
	l.etcd.Close()
	l.fleet.Close()
}

// observe reads the caches, and points the connections at what it finds. It does not block.
func (l *links) observe(st *state.State) observed.Cluster {
	nodes, _ := l.aim(st)
	seen := observed.Cluster{Nodes: nodes, Etcd: l.etcd.Latest(), Kube: l.kube.Observe()}
	now := time.Now()
	l.outages = l.outages.Next(seen, queue.Unattended(st, now), now)
	seen.Outages = l.outages
	return seen
}

// aim follows the stored nodes, and the etcd members and API servers among them.
func (l *links) aim(st *state.State) (nodes map[string]observed.Node, hasAPI bool) {
	machines := plan.Machines(st)
	if !l.follows.workers {
		machines = slices.DeleteFunc(slices.Clone(machines), func(n slipway.Node) bool { return !st.Roster[n.Address].ControlPlane })
	}
	if before := l.aimed; before != st {
		l.aimed = st
		l.credentials.trust(st.Trust)
		l.artifacts.Store(&st.Cluster.Artifacts)
		// Most changes of the store leave the machines as they are.
		if before == nil || before.Cluster != st.Cluster || before.Refresh != st.Refresh || !reflect.DeepEqual(l.machines, machines) {
			l.machines = machines
			l.fleet.SetNodes(st.Cluster.SSH, machines)
		}
		l.fleet.SetPushLimit(st.Cluster.Artifacts.PushLimitMbps)
		l.kube.Trust(st.Cluster.TrustedRESTMappings)
		l.kube.SetDNSService(st.Cluster.DNSService)
	}
	nodes = l.fleet.Observe()
	var members, servers []string
	for i := range machines {
		n := &machines[i]
		// Only the store says who may be a control plane. A worker's word for it is not taken.
		if report := nodes[n.Address].Report; report != nil && st.Roster[n.Address].ControlPlane && !st.HoldsOldEtcd(n.Address, report.Restore.Cleared) {
			if report.Services[service.Etcd].State == service.Running && l.follows.etcd {
				members = append(members, n.Address)
			}
			if report.Services[service.APIServer].Healthy {
				servers = append(servers, n.Address)
			}
		}
	}
	l.etcd.SetMembers(members)
	l.kube.SetServers(servers)
	if len(servers) > 0 && l.kindsOf != st && l.follows.watches {
		l.kindsOf = st
		l.kube.SetKinds(resource.Kinds(st))
	}
	return nodes, len(servers) > 0
}

// refresh fills the caches afresh. Nodes that take longer than patience are left as unknown.
func (l *links) refresh(ctx context.Context, st *state.State, patience time.Duration) {
	l.aim(st)
	nodesCtx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l.fleet.Refresh(nodesCtx)
	l.fleet.Settle(nodesCtx)
	_, hasAPI := l.aim(st)

	ctx, cancel = context.WithTimeout(ctx, syncPatience)
	defer cancel()
	var looks sync.WaitGroup
	looks.Go(func() { l.etcd.Observe(ctx) })
	if hasAPI {
		looks.Go(func() { _ = l.kube.AwaitSync(ctx) }) // If it fails, the observation says why.
	}
	looks.Wait()
}

// secrets is nil while the store has no identity.
func (o Options) secrets() artifact.Secrets {
	if o.Authority == nil {
		return nil
	}
	return o.Authority.Secret
}
