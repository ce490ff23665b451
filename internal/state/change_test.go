package state

import (
	"net/netip"
	"testing"
	"time"
)

func TestMembersKeepTheirStoredForm(t *testing.T) {
	for want, member := range map[string]Member{
		`{"address":"192.0.2.1","hostname":"cp1","user":"ops","pod_subnet":"10.244.0.0/24","control_plane":true}`: {
			Address: "192.0.2.1", Hostname: "cp1", User: "ops", PodSubnet: netip.MustParsePrefix("10.244.0.0/24"), ControlPlane: true,
		},
		`{"address":"192.0.2.2","user":"ops","detached_at":"2030-01-02T03:04:05Z"}`: {
			Address: "192.0.2.2", User: "ops", DetachedAt: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
		},
	} {
		change := PutMember(member)
		if change.Key != "state/roster/"+member.Address || string(change.Value) != want {
			t.Errorf("%s holds %s, want %s", change.Key, change.Value, want)
		}
		var s State
		if err := s.Apply(change); err != nil || s.Roster[member.Address] != member {
			t.Errorf("read back %+v, %v", s.Roster, err)
		}
		if member.Node().ControlPlane {
			t.Error("a node that is in the roster only must count as a worker")
		}
		after := s.Clone()
		if err := after.Apply(DeleteMember(member.Address)); err != nil || len(after.Roster) != 0 || len(s.Roster) != 1 {
			t.Errorf("a deletion left %+v in the copy and %+v in the original: %v", after.Roster, s.Roster, err)
		}
	}
}
