package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/wait"
)

var (
	known   = observed.Node{}
	errDown = errors.New("no route")
	down    = observed.Node{Unknown: "no route"}
)

func TestSetNodes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.set("a", "b")
		r.want("a", known)
		wakes := r.wakes.Load()
		r.set("b", "a")
		if r.dialled("a") != 1 || r.wakes.Load() != wakes {
			t.Error("the same nodes caused a dial or a wake-up")
		}
		r.set("a")
		r.wantOpen(1)
		if _, err := r.Node("b").Probe(t.Context()); !errors.Is(err, ErrNotConnected) || len(r.Observe()) != 1 || r.wakes.Load() == wakes {
			t.Errorf("a dropped node lingers: %v", err)
		}

		held := r.Node("a")
		for i, settings := range []slipway.SSH{{}, {Port: 2222}, {Port: 2222, KeyFiles: []string{"key"}}} {
			r.SetNodes(settings, []slipway.Node{{Address: "a", User: "ops"}})
			r.wantOpen(1)
			if _, err := held.Probe(t.Context()); err != nil || r.dialled("a") != i+2 {
				t.Errorf("after change %d: %d dials, %v", i, r.dialled("a"), err)
			}
		}
	})
}

func TestCallsReachOnlyAConnectedAgent(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.fail("b", errDown)
		r.set("a", "b")
		for address, want := range map[string]error{"a": nil, "b": ErrNotConnected} {
			n, ctx := r.Node(address), t.Context()
			for _, err := range []error{n.Restart(ctx, "kubelet"), n.SetAsideEtcdData(ctx, "one"), n.DeleteEtcdData(ctx, "two")} {
				if !errors.Is(err, want) {
					t.Errorf("%s: got %v, want %v", address, err, want)
				}
			}
		}
		if got := strings.Join(r.calls, ", "); got != "restart kubelet, set aside one, delete two" {
			t.Errorf("the agents were asked to %s", got)
		}
	})
}

func TestLostConnection(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.dialTime.Store(int64(time.Second))
		r.set("a")
		r.want("a", observed.Node{Connecting: true, Unknown: textConnecting})
		r.Settle(t.Context())
		r.want("a", known)

		r.fail("a", errDown)
		r.open()[0].end(errors.New("broken"))
		r.want("a", observed.Node{Connecting: true, Unknown: textReconnecting})
		r.Settle(t.Context())
		r.want("a", down)
		if _, err := r.Dial(t.Context(), "a", 2379); !errors.Is(err, ErrNotConnected) || !strings.Contains(err.Error(), "no route") {
			t.Errorf("Dial gave %v", err)
		}

		wakes := r.wakes.Load()
		time.Sleep(time.Hour)
		if r.wakes.Load() != wakes {
			t.Error("an unchanged failure woke the owner")
		}
		r.fail("a", nil)
		time.Sleep(longestPause + 2*time.Second)
		r.want("a", known)
		if r.wakes.Load() == wakes {
			t.Error("the node's return woke nobody")
		}
	})
}

func TestBackOff(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.fail("down", errDown)
		r.fail("refusing", ssh.ErrRefused)
		r.fail("foreign", ssh.ErrForeign)
		r.fail("reinstalled", ssh.ErrHostKeyChanged)
		r.set("down", "refusing", "foreign", "reinstalled")
		r.want("foreign", observed.Node{Foreign: true, Taken: true, Unknown: textForeign})
		r.want("reinstalled", observed.Node{Foreign: true, Unknown: ssh.ErrHostKeyChanged.Error()})
		time.Sleep(time.Minute)
		if down, refusing := r.dialled("down"), r.dialled("refusing"); down < 15 || down > 18 || refusing < 5 || refusing > 6 {
			t.Errorf("a minute saw %d dials of a host that is down, and %d refused logins", down, refusing)
		}
	})
}

func TestAgentThatKeepsDying(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.set("a")
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			for _, a := range r.open() {
				a.end(errors.New("crashed"))
			}
		}
		r.want("a", observed.Node{Unknown: "crashed"})
		if n := r.dialled("a"); n > 20 {
			t.Errorf("%d dials in a minute", n)
		}
	})
}

func TestHungHostsHoldUpNoOther(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var hung []string
		for i := range 3 * gateWidth {
			hung = append(hung, fmt.Sprint(i))
			r.fail(hung[i], errHang)
		}
		r.set(hung...)
		started := 0
		for _, address := range hung {
			started += r.dialled(address)
		}
		if started != gateWidth {
			t.Errorf("%d dials started together, want %d", started, gateWidth)
		}
		r.set(append(hung, "good")...)
		time.Sleep(3 * wait.GateHold)
		r.want("good", known)
	})
}

func TestRefresh(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.fail("b", errDown)
		r.set("a", "b")
		before, began := r.Observe()["a"].Report, time.Now()
		r.fail("b", nil)
		r.Refresh(t.Context())
		if nodes := r.Observe(); nodes["a"].Report == before || nodes["b"].Report == nil || time.Since(began) > 0 {
			t.Errorf("after %s of Refresh: %+v", time.Since(began), nodes)
		}

		r.probeTime.Store(int64(3 * time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r.Refresh(ctx)
		r.want("a", observed.Node{Unknown: textOverdue})
		time.Sleep(3 * time.Second)
		r.want("a", known)
		if r.dialled("a") != 1 {
			t.Error("a slow node lost its connection")
		}

		r.probeTime.Store(int64(time.Hour))
		r.fail("a", errDown)
		r.Refresh(t.Context())
		r.want("a", down)
	})
}

func TestPing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.set("a")
		const delay = 3 * pingPatience
		r.probeTime.Store(int64(delay))
		for range 2 {
			if err := r.Node("a").Ping(t.Context()); err == nil {
				t.Fatal("a late answer counted")
			}
			r.want("a", observed.Node{Connecting: true, Unknown: textSlow})
			time.Sleep(delay)
			r.want("a", known)
		}
		if err := r.Node("a").Ping(t.Context()); err != nil || r.dialled("a") != 1 {
			t.Errorf("a node on a slow line never gets its turn: %v, after %d dials", err, r.dialled("a"))
		}

		r.probeTime.Store(int64(time.Hour))
		r.fail("a", errDown)
		began := time.Now()
		if err := r.Node("a").Ping(t.Context()); err == nil || time.Since(began) != pingPatience {
			t.Errorf("a node that hangs gave %v after %s", err, time.Since(began))
		}
		r.Settle(t.Context())
		r.want("a", down)
	})
}

func TestSuperseded(t *testing.T) {
	for name, cause := range map[string]func(*rig){
		"while connected": func(r *rig) { r.open()[0].end(agentclient.ErrSuperseded) },
		"at a dial": func(r *rig) {
			r.fail("b", agentclient.ErrSuperseded)
			r.set("a", "b")
		},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.set("a")
			select {
			case <-r.Superseded():
				t.Fatal("superseded from the start")
			default:
			}
			cause(r)
			select {
			case <-r.Superseded():
			case <-time.After(time.Second):
				t.Errorf("not superseded %s", name)
			}
		})
	}
}

// An outage leads to an automatic repair, which would not bring the controller its cke-node.
func TestALackOfCKENodeIsNoOutage(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		lack := noAgentError{errors.New("found no cke-node")}
		r.fail("dead", errDown)
		r.fail("well", lack)
		r.fail("unready", lack)
		r.set("dead", "well", "unready")
		r.want("well", observed.Node{Unknown: lack.Error(), NoAgent: true})

		seen := observed.Cluster{Nodes: r.Observe(), Kube: observed.Kube{Nodes: map[string]observed.KubeNode{"dead": {Ready: true}, "well": {Ready: true}, "unready": {}}}}
		outages := observed.Outages{}.Next(seen, []slipway.Node{{Address: "dead"}, {Address: "well"}, {Address: "unready"}}, time.Now())
		if got := slices.Sorted(maps.Keys(outages.Nodes)); !slices.Equal(got, []string{"dead", "unready"}) {
			t.Errorf("the nodes that count as down are %v", got)
		}
	})
}
