package support

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	pageSize = 500
	// maxObjects bounds each list.
	maxObjects = 10000
	maxPodLogs = 10
	// ownPods selects the pods of Slipway's built-in objects.
	ownPods = "cke.cybozu.com/appname=cluster-dns"
)

// kubeNode leaves out annotations, in which others keep anything, and the long lists of images and volumes.
type kubeNode struct {
	Name       string                 `json:"name"`
	Created    time.Time              `json:"created"`
	Labels     map[string]string      `json:"labels"`
	Spec       corev1.NodeSpec        `json:"spec"`
	Addresses  []corev1.NodeAddress   `json:"addresses"`
	Capacity   corev1.ResourceList    `json:"capacity"`
	Conditions []corev1.NodeCondition `json:"conditions"`
	Info       corev1.NodeSystemInfo  `json:"info"`
}

// kubePod leaves out the spec, to which a webhook may have added an environment.
type kubePod struct {
	Name   string           `json:"name"`
	Node   string           `json:"node"`
	Status corev1.PodStatus `json:"status"`
}

type kubeEvent struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Object  string    `json:"object"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Count   int32     `json:"count"`
}

// AddKubernetes adds the Nodes, Slipway's own pods, the events of both, and unless lines is 0, the pods' logs.
func (b *Bundle) AddKubernetes(ctx context.Context, api kubernetes.Interface, lines int) {
	core := api.CoreV1()
	nodes, err := listAll(metav1.ListOptions{}, func(o metav1.ListOptions) (page []kubeNode, next string, err error) {
		list, err := core.Nodes().List(ctx, o)
		if err != nil {
			return nil, "", err
		}
		for _, n := range list.Items {
			page = append(page, kubeNode{n.Name, n.CreationTimestamp.UTC(), n.Labels, n.Spec, n.Status.Addresses, n.Status.Capacity, n.Status.Conditions, n.Status.NodeInfo})
		}
		return page, list.Continue, nil
	})
	addList(b, "kubernetes/nodes.json", nodes, Cause(ctx, err))

	pods, err := listAll(metav1.ListOptions{LabelSelector: ownPods}, func(o metav1.ListOptions) (page []kubePod, next string, err error) {
		list, err := core.Pods(metav1.NamespaceSystem).List(ctx, o)
		if err != nil {
			return nil, "", err
		}
		for _, p := range list.Items {
			page = append(page, kubePod{p.Name, p.Spec.NodeName, p.Status})
		}
		return page, list.Continue, nil
	})
	addList(b, "kubernetes/pods.json", pods, Cause(ctx, err))

	ofNodes, nodesErr := listEvents(ctx, api, metav1.NamespaceAll, "involvedObject.kind=Node", "")
	ofPods, podsErr := listEvents(ctx, api, metav1.NamespaceSystem, "involvedObject.kind!=Node", "cluster-dns")
	events := slices.Concat(ofNodes, ofPods)
	slices.SortStableFunc(events, func(a, b kubeEvent) int { return a.Time.Compare(b.Time) })
	addList(b, "kubernetes/events.json", events, Cause(ctx, errors.Join(nodesErr, podsErr)))

	if lines > 0 {
		b.addPodLogs(ctx, api, pods[:min(len(pods), maxPodLogs)], lines)
	}
}

func listEvents(ctx context.Context, api kubernetes.Interface, namespace, selector, namePrefix string) ([]kubeEvent, error) {
	return listAll(metav1.ListOptions{FieldSelector: selector}, func(o metav1.ListOptions) (page []kubeEvent, next string, err error) {
		list, err := api.CoreV1().Events(namespace).List(ctx, o)
		if err != nil {
			return nil, "", err
		}
		for _, e := range list.Items {
			at := e.LastTimestamp.Time
			if at.IsZero() {
				at = e.EventTime.Time
			}
			if of := e.InvolvedObject; strings.HasPrefix(of.Name, namePrefix) {
				page = append(page, kubeEvent{at.UTC(), e.Type, of.Kind + "/" + of.Name, e.Reason, e.Message, e.Count})
			}
		}
		return page, list.Continue, nil
	})
}

// listAll returns the pages that came before any error.
func listAll[T any](options metav1.ListOptions, list func(metav1.ListOptions) (page []T, next string, err error)) ([]T, error) {
	var all []T
	options.Limit = pageSize
	for range maxObjects / pageSize {
		page, next, err := list(options)
		if all, options.Continue = append(all, page...), next; err != nil || next == "" {
			return all, err
		}
	}
	return all, fmt.Errorf("only the first %d were read", maxObjects)
}

func addList[T any](b *Bundle, path string, items []T, err error) {
	if b.Miss(path, err); err == nil || len(items) > 0 {
		AddJSON(b, path, append([]T{}, items...))
	}
}

// addPodLogs asks for all at once, since the kubelet of a dead node keeps a request waiting.
func (b *Bundle) addPodLogs(ctx context.Context, api kubernetes.Interface, pods []kubePod, lines int) {
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Second, errors.New("its kubelet did not answer in time"))
	defer cancel()
	var reads sync.WaitGroup
	for _, pod := range pods {
		reads.Go(func() {
			path := "kubernetes/logs/" + safeName(pod.Name) + ".log"
			var text tail
			log, err := api.CoreV1().Pods(metav1.NamespaceSystem).GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(lines)), Timestamps: true}).Stream(ctx)
			if err == nil {
				_, err = io.Copy(&text, log)
				_ = log.Close()
			}
			if b.Miss(path, Cause(ctx, err)); err == nil {
				b.addPart(path, string(text), "0")
			}
		})
	}
	reads.Wait()
}
