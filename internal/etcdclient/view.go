package etcdclient

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
)

// view is an observation, with the means to act on it.
type view struct {
	observed.Etcd
	// answers holds the listed members that answered, by ID.
	answers map[uint64]*answer
}

// consensus is the best account of the cluster, against which each member is judged.
type consensus struct {
	cluster, leader, committed uint64
	list                       []*pb.Member
	certain                    bool
	alarms                     []string
}

// agree believes the cluster that most members belong to, so that a stray etcd with a quorum of its own
// cannot pass for ours. Within it, it believes a quorum, and then whoever has got furthest.
func agree(answers []*answer) consensus {
	answered := slices.DeleteFunc(slices.Clone(answers), func(a *answer) bool { return a.status == nil })
	if len(answered) == 0 {
		return consensus{}
	}
	size, listed := map[uint64]int{}, map[uint64]int{}
	for _, a := range answered {
		size[a.cluster()]++
		listed[a.cluster()] = max(listed[a.cluster()], len(a.list))
	}
	best := slices.MaxFunc(answered, func(a, b *answer) int {
		return cmp.Or(
			cmp.Compare(size[a.cluster()], size[b.cluster()]),
			cmp.Compare(listed[a.cluster()], listed[b.cluster()]),
			cmp.Compare(a.cluster(), b.cluster()),
			cmp.Compare(a.authority(), b.authority()),
			cmp.Compare(a.status.RaftTerm, b.status.RaftTerm),
			cmp.Compare(a.status.RaftAppliedIndex, b.status.RaftAppliedIndex),
		)
	})
	truth := consensus{cluster: best.cluster(), leader: best.status.Leader, list: best.list, certain: best.certain, alarms: best.status.Errors}
	for _, a := range answered {
		// No member's commit index passes the leader's, so this also serves when the leader is out of reach.
		if truth.includes(a) {
			truth.committed = max(truth.committed, a.committed)
		}
	}
	return truth
}

func (a *answer) cluster() uint64 { return a.status.Header.GetClusterId() }

func (a *answer) authority() int {
	switch {
	case a.certain:
		return 2
	case a.list != nil:
		return 1
	}
	return 0
}

func (c consensus) includes(a *answer) bool { return a.status != nil && a.cluster() == c.cluster }

// lag says why a member of the cluster is not in sync, if it is not.
func (c consensus) lag(a *answer) string {
	switch {
	case a.status.Leader == 0:
		return "has no leader"
	case !c.certain:
		return "cannot reach a quorum"
	case a.status.Leader != c.leader:
		return "follows another leader"
	case a.status.RaftAppliedIndex < c.committed:
		return "has not caught up with the leader"
	}
	return ""
}

func summarize(answers []*answer) view {
	truth := agree(answers)
	v := view{answers: map[uint64]*answer{}}
	v.Healthy, v.Space = truth.certain, map[string]observed.EtcdSpace{}
	byAddress := map[string]*answer{}
	for _, a := range answers {
		byAddress[a.address] = a
		if truth.includes(a) {
			v.Space[a.address] = observed.EtcdSpace{Size: a.status.DbSize, InUse: a.status.DbSizeInUse, Quota: a.status.DbSizeQuota}
		}
	}
	for _, listed := range truth.list {
		m := slipway.EtcdMember{
			ID:      listed.ID,
			Address: peerHost(listed),
			// A founding member has a name from the start, but client URLs only once it has run.
			Started: len(listed.ClientURLs) > 0,
			Learner: listed.IsLearner,
			Leader:  truth.certain && listed.ID == truth.leader,
		}
		switch a := byAddress[m.Address]; {
		case a == nil:
			m.Message = "its node is not reachable, or etcd does not run there"
		case a.status == nil:
			m.Message = describe(a.failure)
		case !truth.includes(a):
			m.Message = "the etcd on its node belongs to another cluster"
		case a.status.Header.GetMemberId() != m.ID:
			m.Message = "the etcd on its node has the data of another member"
		default:
			v.answers[m.ID] = a
			m.Started, m.Version, m.Message = true, a.status.Version, truth.lag(a)
			m.InSync = m.Message == ""
		}
		v.Members = append(v.Members, m)
	}
	slices.SortFunc(v.Members, func(a, b slipway.EtcdMember) int {
		return cmp.Or(strings.Compare(a.Address, b.Address), cmp.Compare(a.ID, b.ID))
	})
	markAlarms(v.Members, truth.alarms)
	if !v.Healthy {
		v.Message = whyUnhealthy(answers, truth)
	}
	return v
}

func peerHost(m *pb.Member) string {
	for _, peer := range m.PeerURLs {
		if u, err := url.Parse(peer); err == nil {
			return u.Hostname()
		}
	}
	return ""
}

var alarmText = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)`)

// markAlarms reads the alarms from a status' text, because the call that lists them goes through the raft log.
func markAlarms(members []slipway.EtcdMember, alarms []string) {
	for _, text := range alarms {
		match := alarmText.FindStringSubmatch(text)
		if match == nil {
			continue
		}
		id, _ := strconv.ParseUint(match[1], 10, 64)
		i := slices.IndexFunc(members, func(m slipway.EtcdMember) bool { return m.ID == id })
		switch kind := match[2]; {
		case kind == "NOSPACE" && len(members) > 0:
			// An alarm outlives the member that raised it and still stops writes, so someone must show it.
			members[max(i, 0)].NoSpace = true
		case kind == "CORRUPT" && i >= 0:
			members[i].InSync, members[i].Message = false, "has raised the CORRUPT alarm"
		}
	}
}

func whyUnhealthy(answers []*answer, truth consensus) string {
	if len(answers) == 0 {
		return "etcd runs on no reachable node"
	}
	reasons := make([]string, len(answers))
	for i, a := range answers {
		reason := "cannot reach a quorum"
		if a.status == nil {
			reason = describe(a.failure)
		} else if !truth.includes(a) {
			reason = "belongs to another cluster"
		}
		reasons[i] = fmt.Sprintf("%s %s", a.address, reason)
	}
	return "no quorum answers: " + strings.Join(reasons, "; ")
}

func (v view) member(id uint64) (slipway.EtcdMember, bool) {
	i := slices.IndexFunc(v.Members, func(m slipway.EtcdMember) bool { return m.ID == id })
	if i < 0 {
		return slipway.EtcdMember{}, false
	}
	return v.Members[i], true
}

// leader returns the leader, or an error that is worth another try.
func (v view) leader() (*answer, error) {
	for _, m := range v.Members {
		if a := v.answers[m.ID]; m.Leader && a != nil {
			return a, nil
		}
	}
	return nil, notYet("the leader is not reachable")
}

// voter returns a voter that has a quorum behind it and is not the member except, the leader if possible.
func (v view) voter(except uint64) (*answer, error) {
	var found *answer
	for _, m := range v.Members {
		if a := v.answers[m.ID]; a != nil && a.certain && m.ID != except && (found == nil || m.Leader) {
			found = a
		}
	}
	if found == nil {
		return nil, notYet("no voting member that could do it is reachable")
	}
	return found, nil
}
