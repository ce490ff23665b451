package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	volume   = slipway.DefaultEtcdVolumeName
	mebibyte = 1 << 20
	liveSize = 50 * mebibyte
	quota    = 2048 * mebibyte
)

// etcdModel is the cluster's one etcd. Raft is reduced to who can hear whom.
type etcdModel struct {
	// founding is the initial cluster and token, from which etcd derives its IDs.
	founding string
	members  []*member
	// leader is nil without a quorum.
	leader        *member
	auth, noSpace bool
	// history is what a compaction would free.
	history int64
	// lenient is etcd with --strict-reconfig-check=false, which refuses no change of members.
	lenient bool
}

// member is an entry of the member list.
type member struct {
	id      uint64
	host    *host
	learner bool
	// started means that it has been in touch with a quorum.
	started bool
	inSync  bool
	heardAt time.Time
}

// etcdData is a data folder.
type etcdData struct {
	// id is 0 for the data of some other etcd.
	id   uint64
	size int64
	// blank data has yet to get anything from a leader.
	blank bool
}

func majority(of int) int { return of/2 + 1 }

func (e *etcdModel) memberAt(h *host) *member {
	for _, m := range e.members {
		if m.host == h {
			return m
		}
	}
	return nil
}

func (e *etcdModel) voters() []*member {
	return filter(e.members, func(m *member) bool { return !m.learner })
}

// serves reports whether clients of the host's etcd get answers.
func (e *etcdModel) serves(h *host) bool {
	m := e.memberAt(h)
	return m != nil && m.inSync && !m.learner
}

// running is the member's process, if it has one that works.
func (m *member) running() *unit {
	if u := m.host.unit(service.Etcd); u.working() && u.member.id == m.id {
		return u
	}
	return nil
}

func (m *member) hasData() bool { return m.host.data != nil && m.host.data.id == m.id }

// doomed reports whether too few voters have their data for a quorum ever to start again.
func (e *etcdModel) doomed() bool {
	voters := e.voters()
	return len(voters) > 0 && len(filter(voters, (*member).hasData)) < majority(len(voters))
}

// memberEnv is what etcd is told for a start without data.
type memberEnv struct {
	founds   bool
	founding string
	peers    []*host
}

func (w *world) memberEnv(u *unit) memberEnv {
	first, rest, _ := strings.Cut(u.live(), "\n")
	return memberEnv{
		founds: strings.HasSuffix(first, "=new"), founding: rest,
		peers: filter(w.hosts, func(h *host) bool { return strings.Contains(rest, h.address+"=") }),
	}
}

// startEtcd reports whether the process gets past its start.
func (w *world) startEtcd(h *host, u *unit) bool {
	e := &w.etcd
	if h.data == nil {
		env := w.memberEnv(u)
		informed := !h.peerCut && slices.ContainsFunc(env.peers, func(peer *host) bool {
			m := e.memberAt(peer)
			return peer != h && !peer.peerCut && m != nil && m.running() != nil
		})
		if env.founds {
			w.found(env)
		}
		m := e.memberAt(h)
		switch {
		case m == nil:
			return false
		case env.founds && informed && m.started: // "member has already been bootstrapped"
			return false
		case !env.founds && (!informed || len(env.peers) != len(e.members)): // "member count is unequal"
			return false
		}
		h.data = &etcdData{id: m.id, size: liveSize, blank: true}
	}
	u.member = h.data
	m := e.memberAt(h)
	return m != nil && m.id == h.data.id
}

func (w *world) found(env memberEnv) {
	e := &w.etcd
	if e.founding != "" {
		if e.founding != env.founding {
			w.breaks(createdOnce, "a second etcd is founded, with other members")
		}
		return
	}
	e.founding = env.founding
	for _, h := range env.peers {
		e.members = append(e.members, &member{id: uint64(w.unique()), host: h})
	}
}

func (w *world) settleEtcd() {
	e := &w.etcd
	voters := e.voters()
	linked := func(m *member) bool {
		if len(voters) == 1 && m.learner && voters[0].host.peerCut {
			return false
		}
		return m.running() != nil && (!m.host.peerCut || len(voters) == 1 && !m.learner)
	}
	present := filter(voters, linked)
	if len(present) < majority(len(voters)) {
		present = nil
	}
	if !slices.Contains(present, e.leader) {
		e.leader = pick(w, present...)
	}
	if len(present) > 0 && !slices.ContainsFunc(present, func(m *member) bool { return !m.running().member.blank }) {
		w.checkFirstQuorum()
		e.auth = false
	}
	for _, m := range e.members {
		inSync := e.leader != nil && linked(m)
		if inSync {
			m.started, m.heardAt, m.running().member.blank = true, w.now, false
		}
		if inSync != m.inSync {
			m.inSync = inSync
			w.logf("  etcd on %s in sync: %t", m.host.name, inSync)
			w.wake()
		}
	}
}
