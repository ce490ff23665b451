package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubectl/pkg/drain"
)

const (
	drainPause        = 500 * time.Millisecond
	parallelEvictions = 16
	// namedObstacles is how many pods an error names.
	namedObstacles = 3
)

// Drain cordons a Node and evicts its pods, honouring their budgets. DaemonSets' pods and mirror pods stay.
// If the node is dead it does not wait for pods to end. After 30 s it fails with what is in the way; the cordon stays.
func (c *Client) Drain(ctx context.Context, name string, dead bool) error {
	if name == "" {
		// As a selector, the empty name means every pod that is not scheduled yet.
		return errors.New("drain a Node: no name is given")
	}
	err := c.cordon(ctx, name)
	if err == nil {
		err = c.evictAll(ctx, name, dead)
	}
	if err != nil {
		return fmt.Errorf("drain Node %s: %w", name, err)
	}
	return nil
}

// evictAll lets kubectl's library choose the pods, but evicts them itself: the library's loop
// cannot skip the wait on a dead node at once, and its error leaves out the budget that refused.
func (c *Client) evictAll(parent context.Context, name string, dead bool) error {
	ctx, cancel := context.WithTimeout(parent, c.drainLimit)
	defer cancel()
	chooser := &drain.Helper{
		Ctx: ctx, Client: c.api, Out: io.Discard, ErrOut: io.Discard,
		Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true,
	}
	var (
		// A pod that tolerates the cordon comes straight back, so only those found at first count.
		found   map[types.UID]bool
		problem error
	)
	for {
		list, errs := chooser.GetPodsForDeletion(name)
		err := errors.Join(errs...)
		if err == nil {
			pods := list.Pods()
			if found == nil {
				found = map[types.UID]bool{}
				for _, pod := range pods {
					found[pod.UID] = true
				}
			}
			pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !found[pod.UID] })
			if err = c.evictEach(ctx, pods, dead); err == nil {
				return nil
			}
		}
		// A round that the limit cut short knows less than the one before.
		if problem == nil || ctx.Err() == nil {
			problem = err
		}
		if !sleep(ctx, drainPause) {
			if parent.Err() != nil {
				return parent.Err()
			}
			return problem
		}
	}
}

// evictEach tries each pod once, and fails with those that are still in the way.
func (c *Client) evictEach(ctx context.Context, pods []corev1.Pod, dead bool) error {
	refusals := make([]error, len(pods))
	var group errgroup.Group
	group.SetLimit(parallelEvictions)
	for i := range pods {
		if pods[i].DeletionTimestamp == nil {
			group.Go(func() error {
				refusals[i] = c.evict(ctx, &pods[i])
				return nil
			})
		}
	}
	_ = group.Wait()

	var refused, ending []string
	for i, pod := range pods {
		if refusals[i] != nil {
			refused = append(refused, fmt.Sprintf("pod %s/%s cannot be evicted: %s", pod.Namespace, pod.Name, explain(refusals[i])))
		} else if !dead {
			ending = append(ending, fmt.Sprintf("pod %s/%s has not ended yet", pod.Namespace, pod.Name))
		}
	}
	obstacles := slices.Concat(refused, ending)
	if len(obstacles) == 0 {
		return nil
	}
	if more := len(obstacles) - namedObstacles; more > 0 {
		obstacles = append(obstacles[:namedObstacles], fmt.Sprintf("and %d more", more))
	}
	return podsInTheWay(strings.Join(obstacles, "; "))
}

// podsInTheWay is no fault, however often it repeats: budgets and grace periods may rightly take hours.
type podsInTheWay string

func (p podsInTheWay) Error() string { return string(p) }

func (podsInTheWay) Patient() bool { return true }

func (c *Client) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// A StatefulSet's next pod has the same name, on another node.
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	// client-go would sit out a refusal's Retry-After, ten times over, and lose its reason.
	err := c.api.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// explain prefers the part of a refusal that names the budget.
func explain(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}
	return err.Error()
}
