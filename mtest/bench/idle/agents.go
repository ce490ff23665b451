package idle

import (
	"context"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/mtest/bench/figure"
)

// agentScript prints the agent's process ID, and the ticks that it and its children have used.
const agentScript = `pid=$(pgrep -n -f '^[^ ]*/agent/[^ ]* agent'); set -- $(cut -d ' ' -f 14-17 /proc/$pid/stat); echo $pid $(($1 + $2 + $3 + $4))`

const ticksPerSecond = 100

// agent is one reading of a host's agent.
type agent struct {
	host       string
	at         time.Time
	pid, ticks int
}

func (c *cluster) agents(ctx context.Context) (agents []agent, err error) {
	for _, h := range c.lab.Hosts {
		text, err := c.lab.Exec(ctx, h.Name, "sh", "-ec", agentScript).CombinedOutput()
		a := agent{host: h.Name, at: time.Now()}
		if err == nil {
			_, err = fmt.Sscan(string(text), &a.pid, &a.ticks)
		}
		if err != nil {
			return nil, fmt.Errorf("find the agent on %s: %w\n%s", h.Name, err, text)
		}
		agents = append(agents, a)
	}
	return agents, nil
}

func agentLoad(before, after []agent) (checks []figure.Check, err error) {
	for i, a := range after {
		if a.pid != before[i].pid {
			return nil, fmt.Errorf("the connection to %s did not last", a.host)
		}
		checks = append(checks, cpuShare("idle: the agent's CPU on "+a.host, float64(a.ticks-before[i].ticks)/ticksPerSecond, a.at.Sub(before[i].at)))
	}
	return checks, nil
}
