package cli

import (
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
)

const (
	// maxFollowedNodes is the most nodes whose operations each get a line.
	maxFollowedNodes = 100
	// tallyEvery paces the lines that stand for those of a larger cluster's workers.
	tallyEvery = 10 * time.Second
	// gracePerNode allows for the longer way that a fleet's next status has.
	gracePerNode = time.Millisecond
)

// crowd is what progress knows of the workers that it sums up.
type crowd struct {
	// workers holds their addresses, and is empty in a small cluster.
	workers map[string]bool
	// complaints counts their failures by state. Only the first of each are shown, so that passing ones hide no lasting one.
	complaints map[slipway.DifferenceState]int
	// unseen counts their differences that left the plan without being seen running.
	// A fleet's statuses are too far apart to tell those that ran from those that were dropped.
	unseen    int
	talliedAt time.Time
	tallied   int
}

func (c *crowd) follow(status *slipway.ClusterStatus) {
	if c.workers = nil; len(status.Nodes) > maxFollowedNodes {
		c.workers = make(map[string]bool, len(status.Nodes))
		for _, n := range status.Nodes {
			c.workers[n.Address] = !n.ControlPlane
		}
	}
}

// mayComplain reports whether a difference's failure gets lines of its own.
func (p *progress) mayComplain(d slipway.Difference) bool {
	if !p.crowd.workers[d.Node] {
		return true
	}
	p.crowd.complaints[d.State]++
	n := p.crowd.complaints[d.State]
	if n == maxListed+1 {
		what := "failures"
		if d.State == slipway.DifferenceRetrying {
			what = "retries"
		}
		p.console.line(markWarning, "further %s on workers are only counted; see `ckecli status`", what)
	}
	return n <= maxListed
}

// describeEnded is such as "3 done, 40 more no longer planned".
func (p *progress) describeEnded() string {
	if p.crowd.unseen == 0 {
		return fmt.Sprintf("%d done", p.done)
	}
	return fmt.Sprintf("%d done, %d more no longer planned", p.done, p.crowd.unseen)
}

// showTally gives a line to all that the workers have done since the last.
func (p *progress) showTally(summary string, now time.Time) {
	if c := &p.crowd; len(c.workers) > 0 && p.done+c.unseen != c.tallied && now.Sub(c.talliedAt) >= tallyEvery {
		c.talliedAt, c.tallied = now, p.done+c.unseen
		p.console.line(markDoing, "%s", summary)
	}
}
