package plan

import (
	"testing"
	"time"
)

func TestFailingOperationsLeaveRoom(t *testing.T) {
	turn := Claim{Name: "turn", Limit: 2, RetryLimit: 1, Throttle: true}
	p := planOf(ready("a", turn), ready("b", turn), ready("c", turn))
	var s Scheduler
	wantAdmitted(t, &s, p, start, "a b")
	s.Finish("a", errChance, start)
	s.Finish("b", errChance, start)
	wantAdmitted(t, &s, p, start.Add(time.Minute), "a c")
}

func TestYieldingHoldsNothing(t *testing.T) {
	first, after := Claim{Name: "first", Lapses: time.Second, Throttle: true}, Claim{Name: "first", Yield: true, Throttle: true}
	p := planOf(ready("a", first), ready("b", after), ready("c", after))
	var s Scheduler
	wantAdmitted(t, &s, p, start, "a")
	wantAdmitted(t, &s, p, start.Add(time.Second), "b c")
	wantAdmitted(t, &s, planOf(ready("d", first)), start.Add(time.Second), "d")
}

func TestARetryDoesNotWaitForAllFirstTries(t *testing.T) {
	turn := Claim{Name: "turn", Limit: 3, RetryLimit: 1, Throttle: true}
	p := planOf(ready("a", turn), ready("b", turn), ready("c", turn), ready("d", turn), ready("e", turn), ready("f", turn), ready("g", turn))
	var s Scheduler
	earlier := start.Add(-time.Minute)
	wantAdmitted(t, &s, p, earlier, "a b c")
	s.Finish("a", errChance, earlier)
	s.Finish("b", errChance, earlier)
	wantAdmitted(t, &s, p, earlier, "d e")
	wantAdmitted(t, &s, p, start, "")
	wantReleased(t, &s, "c", "a")
	wantReleased(t, &s, "d", "f")
	wantReleased(t, &s, "a", "b")
}
