package dashboard

import (
	"cmp"

	"github.com/slipway-k8s/slipway"
)

type etcdView struct {
	badge
	Message string       `json:"message,omitempty"`
	Members []etcdMember `json:"members,omitempty"`
	// InSync and Voters leave the learners out.
	InSync int `json:"inSync"`
	Voters int `json:"voters"`
}

type etcdMember struct {
	badge
	Name    string `json:"name"`
	Role    string `json:"role"`
	Version string `json:"version"`
	Message string `json:"message,omitempty"`
}

func (f *facts) etcd() etcdView {
	if !f.observed {
		return etcdView{badge: badge{toneUnknown, "Unknown"}}
	}
	var e etcdView
	full := false
	for _, m := range f.status.Etcd.Members {
		role := "follower"
		if m.Leader {
			role = "leader"
		}
		if m.Learner {
			role = "learner"
		} else if e.Voters++; m.InSync {
			e.InSync++
		}
		full = full || m.NoSpace
		e.Members = append(e.Members, etcdMember{memberState(m), f.nameOf(m.Address), role, m.Version, shown(m.Message)})
	}
	switch spare := e.InSync - (e.Voters/2 + 1); {
	case f.beingBuilt():
		e.badge, e.Message = badge{toneIdle, "Not created"}, "It has not been created yet."
	case !f.status.Etcd.Healthy:
		e.badge, e.Message = badge{toneBad, "No quorum"}, shown(cmp.Or(f.status.Etcd.Message, "No quorum answered."))
	case full:
		e.badge, e.Message = badge{toneBad, "Out of space"}, "It has raised the NOSPACE alarm, and refuses writes."
	case e.InSync < e.Voters:
		e.badge, e.Message = badge{toneWarn, "Degraded"}, tolerance(spare)
	default:
		e.badge, e.Message = badge{toneOK, "Healthy"}, tolerance(spare)
	}
	return e
}

func tolerance(spare int) string {
	if spare <= 0 {
		return "It loses its quorum if a member fails now."
	}
	return "It keeps its quorum if " + count(spare, "member fails.", "members fail.")
}

func memberState(m slipway.EtcdMember) badge {
	switch {
	case m.NoSpace:
		return badge{toneBad, "Out of space"}
	case m.InSync:
		return badge{toneOK, "In sync"}
	case m.Learner:
		return badge{toneBusy, "Joining"}
	}
	return badge{toneBad, "Not in sync"}
}
