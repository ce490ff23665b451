package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	// restartPause is the least time between two rounds.
	restartPause = 2 * time.Second
	// restartShare says that one in so many may be down: of the owners, and of the pods of one that has many alike.
	restartShare = 10
	// leastOwners is how many may be down in a cluster that has few.
	leastOwners = 10
	// turnLimit is when an owner that does not recover stops holding up the others, since it may depend on them.
	turnLimit = 2 * time.Minute
	// restartMemory is the gap between two calls after which the second belongs to another rotation.
	restartMemory = time.Hour
)

// restarts is what RestartPods remembers between calls. A new leader does without, since owners say how many pods they want.
type restarts struct {
	mu       sync.Mutex
	lastCall time.Time
	until    time.Time
	// busy holds the namespaces with work left, and owners how many the last listing of all namespaces showed.
	busy   []string
	owners int
	turns  map[types.UID]turn
}

// turn is an owner's last eviction, and how many pods it had then.
type turn struct {
	at        time.Time
	namespace string
	size      int
}

// restarting is one call of RestartPods.
type restarting struct {
	draining
	*restarts
}

// RestartPods evicts the pods that were made no later than until and may hold one of the cluster's keys, as budgets
// allow, and of each owner's the next only when the last have been replaced. After an eviction.Slice it fails with
// an *eviction.Blocked. It leaves those on Nodes that are not Ready, and names those that nothing would make again.
func (c *Client) RestartPods(ctx context.Context, until time.Time) (spared []string, err error) {
	c.restarts.mu.Lock()
	defer c.restarts.mu.Unlock()
	r := c.resumeRestarts(until)
	for began := time.Now(); ; {
		roundBegan := time.Now()
		left, spared, err := r.round(ctx)
		if err != nil {
			return nil, fmt.Errorf("restart pods: %w", err)
		}
		if err := left.err(len(left.budgets) > 0); err == nil || time.Since(began) >= eviction.Slice {
			return spared, err
		}
		// Where rounds are long, the API server gets as much rest.
		if err := wait.Sleep(ctx, max(restartPause, time.Since(roundBegan))); err != nil {
			return nil, err
		}
	}
}

func (c *Client) resumeRestarts(until time.Time) restarting {
	r := restarting{draining{Client: c}, &c.restarts}
	if time.Since(r.lastCall) > restartMemory {
		r.turns, r.busy = map[types.UID]turn{}, nil
	}
	if !until.Equal(r.until) {
		r.busy = nil
	}
	r.lastCall, r.until = time.Now(), until
	return r
}

// round looks only at the namespaces with work left, but at all before it says that nothing is. Only then is spared complete.
func (r restarting) round(ctx context.Context) (left obstacles, spared []string, err error) {
	if len(r.busy) > 0 {
		if left, spared, err = r.roundIn(ctx, r.busy); err != nil || left.err(false) != nil {
			return left, spared, err
		}
	}
	if left, spared, err = r.roundIn(ctx, []string{metav1.NamespaceAll}); err == nil && left.err(false) == nil {
		clear(r.turns)
	}
	return left, spared, err
}

func (r restarting) roundIn(ctx context.Context, namespaces []string) (left obstacles, spared []string, err error) {
	families, spared, err := r.listFamilies(ctx, namespaces, r.until)
	if err != nil {
		return left, nil, err
	}
	if namespaces[0] == metav1.NamespaceAll {
		r.owners = len(families)
	}
	down, busy := r.ownersDown(families), map[string]bool{}
	for _, f := range families {
		if len(f.outdated) == 0 && f.outdatedEnding == "" {
			continue
		}
		busy[f.namespace] = true
		switch {
		case len(f.outdated) == 0:
			left.slow = append(left.slow, f.outdatedEnding+" has not ended yet")
			continue
		case !down[f.owner.UID] && len(down) >= max(leastOwners, r.owners/restartShare):
			left.slow = append(left.slow, f.outdated[0].String()+" waits for other owners' pods to be replaced")
			continue
		}
		want, err := r.demandOf(ctx, f)
		if err != nil {
			return left, nil, fmt.Errorf("see how many pods %s wants: %w", f, err)
		}
		if want.gone {
			for _, pod := range f.outdated {
				spared = append(spared, pod.namespace+"/"+pod.name)
			}
			continue
		}
		evicted, err := r.restartSome(ctx, f, want, &left)
		if evicted {
			down[f.owner.UID] = true
			r.turns[f.owner.UID] = turn{at: time.Now(), namespace: f.namespace, size: f.size}
		}
		if err != nil {
			return left, nil, err
		}
	}
	for owner := range down {
		busy[r.turns[owner].namespace] = true
	}
	r.busy = slices.Sorted(maps.Keys(busy))
	return left, spared, nil
}

// ownersDown returns those that have yet to recover from a recent eviction. One with no pod at all has no family.
func (r restarting) ownersDown(families []*family) map[types.UID]bool {
	down := map[types.UID]bool{}
	for owner, last := range r.turns {
		if time.Since(last.at) < turnLimit {
			down[owner] = true
		}
	}
	for _, f := range families {
		if len(f.ending)+len(f.starting) == 0 && f.size >= r.turns[f.owner.UID].size {
			delete(down, f.owner.UID)
		}
	}
	return down
}

// restartSome evicts as many of an owner's pods as it can spare, and adds what is still in the way to left.
func (r restarting) restartSome(ctx context.Context, f *family, want demand, left *obstacles) (evicted bool, err error) {
	if !want.stated {
		want.pods = r.turns[f.owner.UID].size
	}
	missing := max(0, want.pods-f.size)
	room := want.atOnce - missing - len(f.ending)
	for i, pod := range f.outdated {
		if i >= room || pod.serving && i >= room-len(f.starting) {
			switch {
			case i > 0:
			case len(f.ending) > 0:
				left.slow = append(left.slow, f.ending[0]+" has not ended yet")
			case missing > 0:
				left.slow = append(left.slow, fmt.Sprintf("%s waits for %s, which has %d of %d pods", pod, f, f.size, want.pods))
			default:
				left.slow = append(left.slow, fmt.Sprintf("%s waits for the new %s to be ready", pod, f.starting[0]))
			}
			break
		}
		limited, cancel := context.WithTimeout(ctx, changeLimit)
		refusal := r.evict(limited, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.namespace, Name: pod.name, UID: pod.uid}})
		cancel()
		if _, answered := refusal.(apierrors.APIStatus); answered {
			left.budgets = append(left.budgets, pod.String()+" cannot be evicted: "+explain(refusal))
			break
		} else if refusal != nil {
			// It may have gone through.
			return true, refusal
		}
		evicted, left.slow = true, append(left.slow, pod.String()+" has not ended yet")
	}
	return evicted, nil
}
