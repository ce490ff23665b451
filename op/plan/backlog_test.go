package plan

import (
	"strings"
	"testing"
	"time"
)

var link = Claim{Name: "link", Throttle: true}

func wantReleased(t *testing.T, s *Scheduler, id, want string) {
	t.Helper()
	var ids []string
	for _, o := range s.Release(id, start) {
		ids = append(ids, o.ID)
	}
	if got := strings.Join(ids, " "); got != want {
		t.Fatalf("the end of %s started %q, want %q", id, got, want)
	}
}

func TestAThrottleIsHandedOnWithoutAPlan(t *testing.T) {
	var s Scheduler
	p := planOf(ready("a", link), ready("b", link), ready("c", link))
	wantAdmitted(t, &s, p, start, "a")
	wantReleased(t, &s, "a", "b")
	// This plan may have been made before a ended, and must not start it again.
	wantAdmitted(t, &s, p, start, "")
	s.Finish("a", nil, start)
	wantReleased(t, &s, "b", "c")
	wantReleased(t, &s, "c", "")
}

func TestTheBacklogKeepsToOtherClaims(t *testing.T) {
	other := Claim{Name: "other", Throttle: true}
	for name, finished := range map[string]bool{"held": false, "given up since the plan": true} {
		t.Run(name, func(t *testing.T) {
			var s Scheduler
			wantAdmitted(t, &s, planOf(ready("a", link), ready("b", link, Quorum), ready("c", Quorum), ready("d", other), ready("e", link, other)), start, "a c d")
			if wantReleased(t, &s, "c", ""); finished {
				s.Finish("c", nil, start)
			}
			wantReleased(t, &s, "a", "")
			wantReleased(t, &s, "d", "e")
		})
	}
}

func TestTheBacklogGoesWithItsPlan(t *testing.T) {
	for name, outdate := range map[string]func(*Scheduler){
		"withdrawn": (*Scheduler).Withdraw,
		"replaced":  func(s *Scheduler) { s.Admit(planOf(), start) },
	} {
		t.Run(name, func(t *testing.T) {
			var s Scheduler
			wantAdmitted(t, &s, planOf(ready("a", link), ready("b", link)), start, "a")
			outdate(&s)
			wantReleased(t, &s, "a", "")
		})
	}
}

func TestAClaimThatLapsesHoldsNobodyUpForLong(t *testing.T) {
	var s Scheduler
	brief := Claim{Name: "brief", Throttle: true, Lapses: time.Second}
	p, later := planOf(ready("hangs", brief), ready("b", brief), ready("c", brief)), start.Add(time.Second)
	wantAdmitted(t, &s, p, start, "hangs")
	if next, _ := s.NextRetry(start); !next.Equal(later) {
		t.Errorf("the loop would wake at %s", next)
	}
	wantAdmitted(t, &s, p, later, "b")
	wantReleased(t, &s, "hangs", "")
	s.Finish("hangs", nil, later)
	wantAdmitted(t, &s, p, later, "")
}

func TestTheBacklogWaitsForWordOfAnEndedUpdate(t *testing.T) {
	var s Scheduler
	window := Claim{Name: "rollout", Limit: 10}
	wantAdmitted(t, &s, planOf(ready("a", link, window), ready("b", link, window), ready("c", link)), start, "a")
	wantReleased(t, &s, "a", "c")
}
