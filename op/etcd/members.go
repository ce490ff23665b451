package etcd

import (
	"slices"

	"github.com/slipway-k8s/slipway"
)

// members does the arithmetic of quorums on one observation.
type members slipway.EtcdStatus

func quorum(voters int) int { return voters/2 + 1 }

func (ms members) find(address string) (slipway.EtcdMember, bool) {
	i := slices.IndexFunc(ms.Members, func(m slipway.EtcdMember) bool { return m.Address == address })
	if i < 0 {
		return slipway.EtcdMember{}, false
	}
	return ms.Members[i], true
}

// voters counts the voting members, and those of them that are in sync, leaving out the one at an address.
func (ms members) voters(except string) (all, inSync int) {
	for _, m := range ms.Members {
		if !m.Learner && m.Address != except {
			all++
			if m.InSync {
				inSync++
			}
		}
	}
	return all, inSync
}

// canPause reports whether the quorum stands while the member at an address is down.
func (ms members) canPause(address string) bool {
	all, _ := ms.voters("")
	_, others := ms.voters(address)
	return ms.Healthy && others >= quorum(all)
}

// canRemove reports whether those that remain have a quorum among themselves.
func (ms members) canRemove(address string) bool {
	all, inSync := ms.voters(address)
	return ms.Healthy && all > 0 && inSync >= quorum(all)
}

// heir picks who should lead once the member at an address goes, if that one leads now.
func (ms members) heir(address string) (id uint64, needed bool) {
	if m, _ := ms.find(address); !m.Leader {
		return 0, false
	}
	for _, m := range ms.Members {
		if m.InSync && !m.Learner && m.Address != address {
			return m.ID, true
		}
	}
	return 0, false
}
