package smoke

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	namespacePrefix = "cke-smoke-"
	// runLabel marks the namespaces of all runs.
	runLabel = "cke.cybozu.com/smoke-test"
	// lifetimeAnnotation is the time after a namespace's creation by which its run has ended.
	lifetimeAnnotation = "cke.cybozu.com/smoke-test-lifetime"
	// objectName is that of the ServiceAccount, the Service and each container.
	objectName = "smoke"
)

// lifetime allows for API servers whose clocks differ a little.
func (r *run) lifetime() time.Duration { return r.Timeout + 10*time.Second }

func (r *run) createNamespace(ctx context.Context) error {
	// A request that was given up could still arrive, after the cleanup.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	own, err := r.api.CoreV1().Namespaces().Create(steady, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:        r.report.Namespace,
		Labels:      map[string]string{runLabel: "true", "pod-security.kubernetes.io/enforce": "restricted"},
		Annotations: map[string]string{lifetimeAnnotation: r.lifetime().String()},
	}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("create namespace %s: %w", r.report.Namespace, err)
	}
	if err := r.sweep(ctx, own.CreationTimestamp.Time); err != nil {
		return fmt.Errorf("look for what earlier runs left: %w", err)
	}
	// The default account appears only after a while, and may have been given rights.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: objectName}}
	if _, err := r.api.CoreV1().ServiceAccounts(own.Name).Create(ctx, account, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create a ServiceAccount in %s: %w", own.Name, err)
	}
	return nil
}

// sweep deletes the namespaces of runs that were killed. now is by the API server's clock, so ours does not matter.
func (r *run) sweep(ctx context.Context, now time.Time) error {
	namespaces := r.api.CoreV1().Namespaces()
	list, err := namespaces.List(ctx, metav1.ListOptions{LabelSelector: runLabel + "=true"})
	if err != nil {
		return err
	}
	for _, other := range list.Items {
		lifetime, err := time.ParseDuration(other.Annotations[lifetimeAnnotation])
		if err != nil || !strings.HasPrefix(other.Name, namespacePrefix) || other.Name == r.report.Namespace || other.DeletionTimestamp != nil {
			continue
		}
		if now.Before(other.CreationTimestamp.Add(lifetime)) {
			r.Progress("leaving namespace %s alone: its run may be under way", other.Name)
			continue
		}
		r.Progress("deleting namespace %s, which an earlier run left", other.Name)
		if err := namespaces.Delete(ctx, other.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			r.Progress("leaving namespace %s after all: %v", other.Name, err)
		}
	}
	return nil
}

// cleanUp deletes the run's namespace, if there is one, and waits until it is gone.
func (r *run) cleanUp(ctx context.Context) {
	name, limit := r.report.Namespace, time.Minute+time.Duration(len(r.nodes))*50*time.Millisecond
	r.Progress("deleting namespace %s", name)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var obstacle error
	for {
		err := r.tryCleanUp(ctx)
		if apierrors.IsNotFound(err) {
			r.report.Cluster.pass(Cleanup)
			return
		}
		if obstacle == nil || ctx.Err() == nil {
			obstacle = err
		}
		if wait.Sleep(ctx, pollPause) != nil {
			r.report.Cluster.fail(Cleanup, fmt.Sprintf("namespace %s is still there after %s: %v", name, limit.Round(time.Second), obstacle),
				"check kube-controller-manager in `ckecli status`, and `kubectl get apiservices` for one that is not available; then `kubectl delete namespace "+name+"`")
			return
		}
	}
}

// tryCleanUp always fails: with NotFound once the namespace is gone, and else with what holds it up.
func (r *run) tryCleanUp(ctx context.Context) error {
	namespaces := r.api.CoreV1().Namespaces()
	own, err := namespaces.Get(ctx, r.report.Namespace, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if own.DeletionTimestamp == nil {
		if err := namespaces.Delete(ctx, own.Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	for _, c := range own.Status.Conditions {
		if c.Status == corev1.ConditionTrue {
			return errors.New(c.Message)
		}
	}
	return errors.New("its deletion has not finished")
}
