package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway-k8s/slipway/internal/lab"
)

func apiAddress(h lab.Host) string { return net.JoinHostPort(h.Address, "6443") }

// api is the benchmark's own view of a cluster, which is the same whoever builds that.
type api struct {
	trial      *trial
	kubeconfig func(context.Context) ([]byte, error)
	// first is the server that was ready first.
	first atomic.Pointer[kubernetes.Clientset]

	mu        sync.Mutex
	servers   map[string]*kubernetes.Clientset
	transport *http.Transport
}

func newAPI(t *trial, kubeconfig func(context.Context) ([]byte, error)) *api {
	return &api{trial: t, kubeconfig: kubeconfig, transport: &http.Transport{DialContext: t.lab.DialContext, ForceAttemptHTTP2: true}}
}

func (a *api) close() { a.transport.CloseIdleConnections() }

// server returns a client of a control plane. No credentials need exist until some API server listens.
func (a *api) server(ctx context.Context, h lab.Host) (*kubernetes.Clientset, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.servers != nil {
		return a.servers[h.Name], nil
	}
	conn, err := a.trial.lab.DialContext(ctx, "tcp", apiAddress(h))
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	a.trial.log.note("the API server on %s listens", h.Name)
	text, err := a.kubeconfig(ctx)
	if err != nil {
		return nil, err
	}
	admin, err := clientcmd.RESTConfigFromKubeConfig(text)
	if err != nil {
		return nil, err
	}
	if a.transport.TLSClientConfig, err = rest.TLSConfigFor(admin); err != nil {
		return nil, err
	}
	servers := map[string]*kubernetes.Clientset{}
	for _, cp := range a.trial.hosts(lab.ControlPlane) {
		servers[cp.Name], err = kubernetes.NewForConfig(&rest.Config{
			Host: "https://" + apiAddress(cp), Transport: a.transport, QPS: -1, Timeout: 10 * time.Second,
			ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		})
		if err != nil {
			return nil, err
		}
	}
	a.servers = servers
	return servers[h.Name], nil
}

// clusterReady is the end condition of every side.
func (a *api) clusterReady(dnsDeployment string) []condition {
	conditions := []condition{a.nodesReady(a.trial.members()), a.dnsAvailable(dnsDeployment)}
	for _, h := range a.trial.hosts(lab.ControlPlane) {
		conditions = append(conditions, a.serverReady(h))
	}
	return conditions
}

func (a *api) serverReady(h lab.Host) condition {
	return condition{"the API server on " + h.Name + " is ready", func(ctx context.Context) error {
		server, err := a.server(ctx, h)
		if err != nil {
			return err
		}
		// A retry would wait for as long as a starting server asks, which is seconds.
		if err := server.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		a.first.CompareAndSwap(nil, server)
		return nil
	}}
}

// throughFirst makes a condition of a check that needs a ready server.
func (a *api) throughFirst(name string, check func(context.Context, *kubernetes.Clientset) error) condition {
	return condition{name, func(ctx context.Context) error {
		server := a.first.Load()
		if server == nil {
			return errors.New("no API server is ready")
		}
		return check(ctx, server)
	}}
}

func (a *api) nodesReady(hosts []lab.Host) condition {
	var names []string
	for _, h := range hosts {
		names = append(names, h.Name)
	}
	return a.throughFirst(fmt.Sprintf("the Nodes %s are Ready", names), func(ctx context.Context, server *kubernetes.Clientset) error {
		nodes, err := server.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return err
		}
		for _, name := range names {
			if !slices.ContainsFunc(nodes.Items, func(n corev1.Node) bool { return n.Name == name && ready(n) }) {
				return fmt.Errorf("%s is not Ready", name)
			}
		}
		return nil
	})
}

func ready(n corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (a *api) dnsAvailable(name string) condition {
	return a.throughFirst("cluster DNS is available", func(ctx context.Context, server *kubernetes.Clientset) error {
		deployment, err := server.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{ResourceVersion: "0"})
		if err == nil && deployment.Status.AvailableReplicas == 0 {
			return fmt.Errorf("%s has no available pod", name)
		}
		return err
	})
}
