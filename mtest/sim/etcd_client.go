package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	// etcdPatience is how long the client tries again after a refusal that may pass.
	etcdPatience = 15 * time.Second
	// peerTimeout is how long etcd takes to notice that a peer is gone.
	peerTimeout = 5 * time.Second
)

var (
	errNoQuorum  = errors.New("no quorum answers")
	errUnhealthy = errors.New("etcdserver: unhealthy cluster")
	errNotListed = errors.New("it is not on the member list")
)

// answers reports whether the controller can talk to a member, which it does through the member's agent.
func (c *controller) answers(m *member) bool {
	u := m.host.unit(service.Etcd)
	return c.tunnels(m.host) && u.alive() && u.pausedUntil.IsZero() && u.member.id == m.id
}

func (c *controller) surveyEtcd() observed.Etcd {
	e := &c.w.etcd
	seen := observed.Etcd{Space: map[string]observed.EtcdSpace{}}
	voters := filter(e.voters(), c.answers)
	if seen.Healthy = slices.ContainsFunc(voters, func(m *member) bool { return m.inSync }); !seen.Healthy {
		seen.Message = errNoQuorum.Error()
	}
	if len(voters) == 0 {
		return seen
	}
	for _, m := range e.members {
		answers := c.answers(m)
		entry := slipway.EtcdMember{
			ID: m.id, Address: m.host.address, Started: m.started || answers, Learner: m.learner,
			Leader: seen.Healthy && m == e.leader, InSync: seen.Healthy && answers && m.inSync, NoSpace: e.noSpace,
		}
		if !entry.InSync {
			entry.Message = "does not answer, or has no leader"
		}
		if answers {
			seen.Space[entry.Address] = observed.EtcdSpace{Size: m.host.unit(service.Etcd).member.size, InUse: liveSize + e.history, Quota: quota}
		}
		seen.Members = append(seen.Members, entry)
	}
	slices.SortFunc(seen.Members, func(a, b slipway.EtcdMember) int { return strings.Compare(a.Address, b.Address) })
	return seen
}

// etcdClient is one operation's way to etcd. It follows internal/etcdclient.
type etcdClient struct{ *run }

func (c etcdClient) Observe(context.Context) observed.Etcd {
	c.travel()
	c.noteLook()
	c.c.seenEtcd = c.c.surveyEtcd()
	return c.c.seenEtcd
}

// change tries until etcd has a quorum and no objection, or patience runs out.
func (c etcdClient) change(act action, objection func() error, effect func() error) error {
	c.travel()
	defer func() { c.c.seenEtcd = c.c.surveyEtcd() }()
	act.service = service.Etcd
	for giveUp := c.w.now.Add(etcdPatience); ; c.sleep(tick) {
		err := errNoQuorum
		if slices.ContainsFunc(c.w.etcd.voters(), func(m *member) bool { return m.inSync && c.c.answers(m) }) {
			err = objection()
		}
		if err == nil {
			break
		}
		if c.w.now.After(giveUp) {
			return err
		}
	}
	err := c.act(act, effect)
	if c.w.wake(); c.losesAnswer() {
		return errAnswerLost
	}
	return err
}

func noObjection() error { return nil }

func (e *etcdModel) byID(id uint64) *member {
	for _, m := range e.members {
		if m.id == id {
			return m
		}
	}
	return nil
}

// thinksConnected is etcd's own opinion of a member, which lags behind the truth.
func (w *world) thinksConnected(m *member) bool {
	return m.started && w.now.Sub(m.heardAt) < peerTimeout
}

func (c etcdClient) EnableAuth(context.Context) error {
	return c.change(action{verb: enableAuth}, noObjection, func() error {
		c.w.etcd.auth = true
		return nil
	})
}

func (c etcdClient) AddLearner(_ context.Context, address string) error {
	e, h := &c.w.etcd, c.w.host(address)
	return c.change(action{verb: addMember, host: h}, func() error {
		if voters := e.voters(); e.memberAt(h) == nil && !e.lenient && len(filter(voters, c.w.thinksConnected)) < len(voters) {
			return errUnhealthy
		}
		return nil
	}, func() error {
		if e.memberAt(h) != nil {
			return nil
		}
		if len(e.voters()) < len(e.members) {
			return errors.New("etcdserver: too many learner members in cluster")
		}
		e.members = append(e.members, &member{id: uint64(c.w.unique()), host: h, learner: true})
		return nil
	})
}

func (c etcdClient) Promote(_ context.Context, id uint64) error {
	m := c.w.etcd.byID(id)
	if m == nil {
		return errNotListed
	}
	return c.change(action{verb: promoteMember, host: m.host}, func() error {
		// The leader judges by how much of the log the learner has acknowledged, not by whether it still lives.
		if !m.started {
			return errors.New("etcdserver: can only promote a learner member which is in sync with leader")
		}
		return c.leaderAnswers()
	}, func() error {
		m.learner = false
		return nil
	})
}

func (c etcdClient) leaderAnswers() error {
	if !c.c.answers(c.w.etcd.leader) {
		return errors.New("the leader is not reachable")
	}
	return nil
}

func (c etcdClient) Remove(_ context.Context, id uint64) error {
	e, m := &c.w.etcd, c.w.etcd.byID(id)
	if m == nil {
		return nil
	}
	return c.change(action{verb: removeMember, host: m.host}, func() error {
		others := filter(e.voters(), func(other *member) bool { return other != m })
		switch {
		case !slices.ContainsFunc(others, func(other *member) bool { return other.inSync && c.c.answers(other) }):
			return errors.New("no voting member that could do it is reachable")
		case !e.lenient && !m.learner && c.w.thinksConnected(m) && len(filter(others, c.w.thinksConnected)) < majority(len(others)):
			return errUnhealthy
		}
		return nil
	}, func() error {
		c.checkDismissal(m)
		e.members = slices.DeleteFunc(e.members, func(other *member) bool { return other == m })
		if u := m.host.unit(service.Etcd); u != nil && u.member != nil && u.member.id == id {
			m.host.exit(u)
		}
		return nil
	})
}

func (c etcdClient) MoveLeader(_ context.Context, to uint64) error {
	m := c.w.etcd.byID(to)
	if m == nil || m.learner {
		return errNotListed
	}
	return c.change(action{verb: moveLeader}, func() error {
		if !m.inSync {
			return errors.New("it is not in sync")
		}
		return c.leaderAnswers()
	}, func() error {
		c.w.etcd.leader = m
		return nil
	})
}

func (c etcdClient) Compact(context.Context) error {
	return c.change(action{verb: compact}, noObjection, func() error {
		c.w.etcd.history = 0
		return nil
	})
}

func (c etcdClient) Defragment(_ context.Context, address string) error {
	h, takes := c.w.host(address), c.w.between(time.Second, 4*time.Second)
	err := c.change(action{verb: defragment, host: h}, noObjection, func() error {
		if m := c.w.etcd.memberAt(h); m == nil || !c.c.answers(m) {
			return errors.New("no member answers there")
		}
		u := h.unit(service.Etcd)
		u.pausedUntil, u.member.size = c.w.now.Add(takes), liveSize+c.w.etcd.history
		return nil
	})
	if err == nil {
		c.sleep(takes + 2*tick)
		c.c.seenEtcd = c.c.surveyEtcd()
	}
	return err
}

func (c etcdClient) DisarmNoSpace(context.Context) error {
	return c.change(action{verb: disarm}, noObjection, func() error {
		// A member that is still full raises the alarm again at the next write.
		c.w.etcd.noSpace = slices.ContainsFunc(c.w.etcd.members, func(m *member) bool { return m.inSync && m.running().member.size >= quota })
		return nil
	})
}
