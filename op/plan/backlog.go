package plan

import (
	"slices"
	"time"
)

// backlog holds the last plan's operations that lack nothing but room in a throttle, so that a fleet's
// thousands of them need not wait for a pass each.
type backlog struct {
	// behind holds them by the throttle that stopped them, in the order of the plan.
	behind map[string][]*Operation
	// spent names the other claims that were given up since the plan, whose holders may have outdated it.
	spent map[string]bool
}

// Release frees the throttles of an operation that has ended, ahead of its Finish. It returns the operations
// to start in its place, and counts them as running.
func (s *Scheduler) Release(id string, now time.Time) (admitted []Operation) {
	r := s.running[id]
	var freed []string
	r.holds = slices.DeleteFunc(r.holds, func(c Claim) bool {
		if c.Throttle {
			s.free(c)
			freed = append(freed, c.Name)
		} else {
			s.backlog.spent[c.Name] = true // It may have halted a rollout, say.
		}
		return c.Throttle
	})
	for _, name := range freed {
		for len(s.backlog.behind[name]) > 0 {
			o := s.backlog.behind[name][0]
			if slices.ContainsFunc(o.Claims, func(c Claim) bool { return c.Name == name && s.full(c) }) {
				break
			}
			s.backlog.behind[name] = s.backlog.behind[name][1:]
			if !slices.ContainsFunc(o.Claims, func(c Claim) bool { return s.backlog.spent[c.Name] }) && s.start(o, now) {
				admitted = append(admitted, *o)
			}
		}
	}
	return admitted
}

// Withdraw starts nothing more from the last plan.
func (s *Scheduler) Withdraw() {
	clear(s.backlog.behind)
	clear(s.backlog.spent)
}

// lapse frees the claims that have been held for as long as they count.
func (s *Scheduler) lapse(now time.Time) {
	for _, r := range s.running {
		r.holds = slices.DeleteFunc(r.holds, func(c Claim) bool {
			over := c.Lapses > 0 && now.Sub(r.began) >= c.Lapses
			if over {
				s.free(c)
			}
			return over
		})
	}
}

// nextLapse is when a claim that others wait for lapses next, or zero.
func (s *Scheduler) nextLapse() (next time.Time) {
	for _, r := range s.running {
		for _, c := range r.holds {
			if c.Lapses > 0 && len(s.backlog.behind[c.Name]) > 0 {
				next = Earlier(next, r.began.Add(c.Lapses))
			}
		}
	}
	return next
}
