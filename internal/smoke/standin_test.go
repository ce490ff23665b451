package smoke

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/smoke/probe"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// standIn plays a cluster in memory, in which all works until a test says otherwise.
type standIn struct {
	t       *testing.T
	options Options
	nodes   []corev1.Node
	// admit may change a new pod, or refuse it with a message.
	admit func(*corev1.Pod) string
	// fails says whether a probe from a node fails.
	fails func(from string, p probe.Probe) bool
	// execFailures is how many execs in a row fail on each node.
	execFailures map[string]int

	mu                         sync.Mutex
	namespaces                 map[string]corev1.Namespace
	pods                       map[string]corev1.Pod
	requests, probes, backends int
}

func newStandIn(t *testing.T, size int) *standIn {
	s := &standIn{
		t: t, namespaces: map[string]corev1.Namespace{}, pods: map[string]corev1.Pod{},
		admit: func(*corev1.Pod) string { return "" }, fails: func(string, probe.Probe) bool { return false },
		options: Options{Cluster: &slipway.Cluster{ServiceSubnet: "10.68.0.0/16"}, Image: "pause", Progress: t.Logf},
	}
	for i := range size {
		name := fmt.Sprintf("n%d", i)
		s.options.Cluster.Nodes = append(s.options.Cluster.Nodes, slipway.Node{Hostname: name})
		s.nodes = append(s.nodes, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Status: corev1.NodeStatus{
				Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")},
			},
		})
	}
	return s
}

func (s *standIn) API() kubernetes.Interface {
	config := &rest.Config{Host: "http://localhost", QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	api, err := kubernetes.NewForConfigAndClient(config, &http.Client{Transport: s})
	testkit.Must(s.t, err)
	return api
}

func (s *standIn) Exec(ctx context.Context, _, pod, _ string, command []string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var request probe.Request
	if err := json.Unmarshal([]byte(command[len(command)-1]), &request); err != nil {
		return nil, err
	}
	s.requests++
	if name := s.pods[pod].Spec.NodeName; s.execFailures[name] > 0 {
		s.execFailures[name]--
		return nil, errors.New("connection refused")
	}
	s.probes += len(request.Probes)
	results := make([]probe.Result, len(request.Probes))
	for i, p := range request.Probes {
		results[i].Passed = !s.fails(s.pods[pod].Spec.NodeName, p)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return json.Marshal(results)
}

func (s *standIn) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	s.requests++
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	s.serve(w, request)
	return w.Result(), nil
}

func reply[T any](w io.Writer, object T) { _ = json.NewEncoder(w).Encode(object) }

func posted[T any](request *http.Request) (object T) {
	_ = json.NewDecoder(request.Body).Decode(&object)
	return object
}

func (s *standIn) serve(w http.ResponseWriter, request *http.Request) {
	// The path is KIND/NAME/KIND/NAME/PART, or the start of that.
	words := strings.Split(strings.TrimPrefix(request.URL.Path, "/api/v1/"), "/")
	route, name := request.Method, ""
	for i, word := range words {
		if i%2 == 1 {
			name, word = word, "*"
		}
		route += " " + word
	}
	switch strings.Replace(route, "namespaces * ", "", 1) {
	case "GET nodes":
		reply(w, corev1.NodeList{Items: s.nodes})
	case "POST namespaces":
		namespace := posted[corev1.Namespace](request)
		namespace.CreationTimestamp = metav1.Now()
		s.namespaces[namespace.Name] = namespace
		reply(w, namespace)
	case "GET namespaces":
		var list corev1.NamespaceList
		selector, err := labels.Parse(request.URL.Query().Get("labelSelector"))
		testkit.Must(s.t, err)
		for _, namespace := range s.namespaces {
			if selector.Matches(labels.Set(namespace.Labels)) {
				list.Items = append(list.Items, namespace)
			}
		}
		reply(w, list)
	case "GET namespaces *", "DELETE namespaces *":
		namespace, found := s.namespaces[name]
		if !found {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		if request.Method == http.MethodDelete {
			delete(s.namespaces, name)
		}
		reply(w, namespace)
	case "POST pods":
		s.createPod(w, posted[corev1.Pod](request))
	case "GET pods":
		var list corev1.PodList
		selector := fields.ParseSelectorOrDie(request.URL.Query().Get("fieldSelector"))
		for _, pod := range s.pods {
			if selector.Matches(fields.Set{"spec.nodeName": pod.Spec.NodeName, "status.phase": string(pod.Status.Phase)}) {
				list.Items = append(list.Items, pod)
			}
		}
		reply(w, list)
	case "PATCH pods *":
		s.backends++
		fallthrough
	case "GET pods *":
		reply(w, s.pods[name])
	case "GET pods * log":
		_, _ = io.WriteString(w, probe.Greeting(s.pods[name].Spec.Containers[0].Args[2]))
	case "GET events":
		reply(w, corev1.EventList{Items: []corev1.Event{{Message: "the last warning"}}})
	case "POST serviceaccounts":
		reply(w, corev1.ServiceAccount{})
	case "POST services":
		reply(w, corev1.Service{Spec: corev1.ServiceSpec{ClusterIPs: []string{"10.68.0.9"}}})
	default:
		s.t.Errorf("unexpected request: %s", route)
	}
}

func (s *standIn) createPod(w http.ResponseWriter, pod corev1.Pod) {
	address := netip.AddrFrom4([4]byte{10, 64, byte(len(s.pods) >> 8), byte(len(s.pods))})
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIPs: []corev1.PodIP{{IP: address.String()}}}
	if pod.Spec.NodeName == "" {
		pod.Spec.NodeName = "any"
	}
	if refusal := s.admit(&pod); refusal != "" {
		w.WriteHeader(http.StatusForbidden)
		reply(w, metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Message: refusal})
		return
	}
	s.pods[pod.Name] = pod
	reply(w, pod)
}
