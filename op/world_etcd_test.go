package op_test

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	mebibyte = 1 << 20
	quota    = 2048 * mebibyte
)

// etcdCluster is the member list. Members that run are in sync at once.
type etcdCluster struct {
	world   *world
	members []slipway.EtcdMember
	lastID  uint64
	leader  uint64
	noSpace bool
	space   map[string]observed.EtcdSpace
}

func (e *etcdCluster) find(address string) *slipway.EtcdMember {
	if i := slices.IndexFunc(e.members, func(m slipway.EtcdMember) bool { return m.Address == address }); i >= 0 {
		return &e.members[i]
	}
	return nil
}

func (e *etcdCluster) add(address string, learner bool) {
	e.lastID++
	e.members = append(e.members, slipway.EtcdMember{ID: e.lastID, Address: address, Learner: learner})
	slices.SortFunc(e.members, func(a, b slipway.EtcdMember) int { return strings.Compare(a.Address, b.Address) })
}

// start reports whether etcd stays up on the host. Without data, that depends on its environment file.
func (e *etcdCluster) start(h *host) bool {
	if h.etcdData != 0 {
		m := e.find(h.address)
		return m != nil && m.ID == h.etcdData
	}
	u, env := h.units[service.Etcd], map[string]string{}
	for line := range strings.Lines(u.file(u.spec.LiveEnvFile)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		env[name] = value
	}
	peers := strings.Split(env["ETCD_INITIAL_CLUSTER"], ",")
	if env["ETCD_INITIAL_CLUSTER_STATE"] == "new" && len(e.members) == 0 {
		for _, peer := range peers {
			address, _, _ := strings.Cut(peer, "=")
			e.add(address, false)
		}
	}
	m := e.find(h.address)
	if m == nil || m.Started || len(peers) != len(e.members) {
		return false
	}
	m.Started, h.etcdData = true, m.ID
	return true
}

// attends reports whether the member at an address runs and reaches the others.
func (e *etcdCluster) attends(address string) bool {
	m, h := e.find(address), e.world.hosts[address]
	return m != nil && m.ID == h.etcdData && h.alive(service.Etcd) && !h.peerPortBlocked
}

func (e *etcdCluster) voters() (attending []uint64, all int) {
	for _, m := range e.members {
		if m.Learner {
			continue
		}
		if all++; e.attends(m.Address) {
			attending = append(attending, m.ID)
		}
	}
	return attending, all
}

func (e *etcdCluster) hasQuorum() bool {
	attending, all := e.voters()
	return len(attending) > all/2
}

func (e *etcdCluster) Observe(context.Context) observed.Etcd {
	if attending, _ := e.voters(); e.hasQuorum() && !slices.Contains(attending, e.leader) {
		e.leader = attending[0]
	}
	seen := observed.Etcd{Space: map[string]observed.EtcdSpace{}}
	for _, m := range e.members {
		h := e.world.hosts[m.Address]
		answers := h.reachable() && h.alive(service.Etcd)
		m.InSync = answers && e.hasQuorum() && e.attends(m.Address)
		m.Leader, m.NoSpace = e.hasQuorum() && m.ID == e.leader, e.noSpace
		if answers {
			seen.Space[m.Address] = e.space[m.Address]
		}
		if !answers {
			m.Message = "does not answer"
		} else if !m.InSync {
			m.Message = "has no leader"
		}
		seen.Members, seen.Healthy = append(seen.Members, m), seen.Healthy || m.InSync
	}
	if len(seen.Space) == 0 {
		seen.Members, seen.Message = nil, "etcd runs on no reachable node"
	} else if !seen.Healthy {
		seen.Message = "no quorum answers"
	}
	return seen
}

func (e *etcdCluster) write(do func()) error {
	if !e.hasQuorum() {
		return errors.New("etcd has no quorum")
	}
	do()
	return nil
}

func (e *etcdCluster) EnableAuth(context.Context) error { return e.write(func() {}) }
func (e *etcdCluster) Compact(context.Context) error    { return e.write(func() {}) }

func (e *etcdCluster) AddLearner(_ context.Context, address string) error {
	return e.write(func() {
		if e.find(address) == nil {
			e.add(address, true)
		}
	})
}

func (e *etcdCluster) Promote(_ context.Context, id uint64) error {
	return e.write(func() {
		for i, m := range e.members {
			e.members[i].Learner = m.Learner && m.ID != id
		}
	})
}

func (e *etcdCluster) Remove(_ context.Context, id uint64) error {
	return e.write(func() {
		e.members = slices.DeleteFunc(e.members, func(m slipway.EtcdMember) bool { return m.ID == id })
	})
}

func (e *etcdCluster) MoveLeader(_ context.Context, to uint64) error {
	return e.write(func() { e.leader = to })
}

func (e *etcdCluster) Defragment(_ context.Context, address string) error {
	space := e.space[address]
	space.Size = space.InUse
	e.space[address] = space
	return nil
}

func (e *etcdCluster) DisarmNoSpace(context.Context) error {
	return e.write(func() { e.noSpace = false })
}
