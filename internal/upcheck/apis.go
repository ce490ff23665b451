package upcheck

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

const (
	deprecatedMetric = "apiserver_requested_deprecated_apis"
	// mostNamed bounds the resources that one finding lists.
	mostNamed = 5
)

// Server is one API server. Each counts only the requests that it served, since it started.
type Server struct {
	Name    string
	Metrics func(context.Context) (io.ReadCloser, error)
}

// use is what is known of one deprecated API.
type use struct {
	removedIn          string
	servers, resources []string
}

// RemovedAPIs finds the APIs that go away on the walk, and that a client has requested or a stored resource is written in.
func RemovedAPIs(ctx context.Context, u Upgrade, servers []Server, stored state.Resources) (findings []slipway.UpgradeFinding) {
	if len(u.Walk) == 0 {
		return nil
	}
	target := u.Walk[len(u.Walk)-1].Kubernetes
	if !before(u.From.Kubernetes, target) {
		return nil
	}
	uses := map[string]use{}
	for _, s := range servers {
		requested, err := s.deprecatedAPIs(ctx)
		if err != nil {
			findings = append(findings, slipway.UpgradeFinding{
				Kind: slipway.FindingUnchecked, Component: string(service.APIServer),
				Message: fmt.Sprintf("the API server on %s could not be asked which removed APIs are in use: %v", s.Name, err),
			})
		}
		for api, removedIn := range requested {
			uses[api] = use{removedIn: removedIn, servers: append(uses[api].servers, s.Name)}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		if reading := stored[key].Read(); reading.Err == nil {
			kind := reading.GroupVersionKind()
			resource, _ := meta.UnsafeGuessKindToResource(kind) // It is right for Kubernetes' own kinds.
			api := apiName(resource)
			known := uses[api]
			if known.removedIn == "" {
				known.removedIn = removalOf(kind)
			}
			known.resources = append(known.resources, key)
			uses[api] = known
		}
	}
	for _, api := range slices.Sorted(maps.Keys(uses)) {
		if one := uses[api]; before(u.From.Kubernetes, one.removedIn) && !before(target, one.removedIn) {
			findings = append(findings, one.finding(api))
		}
	}
	return findings
}

func (u use) finding(api string) slipway.UpgradeFinding {
	var users []string
	if len(u.servers) > 0 {
		users = append(users, "it was requested from the API server on "+strings.Join(u.servers, ", ")+": move its clients to a newer API version")
	}
	if names := u.resources; len(names) > 0 {
		if len(names) > mostNamed {
			names = append(names[:mostNamed:mostNamed], fmt.Sprintf("and %d more", len(names)-mostNamed))
		}
		users = append(users, "stored resources use it ("+strings.Join(names, ", ")+"): give them a newer apiVersion with `ckecli resource set`")
	}
	return slipway.UpgradeFinding{
		Kind: slipway.FindingRemovedAPI, Component: string(service.APIServer), Version: u.removedIn, Subject: api,
		Message: fmt.Sprintf("Kubernetes %s no longer serves %s, and %s", u.removedIn, api, strings.Join(users, "; ")),
	}
}

func apiName(r schema.GroupVersionResource) string {
	return r.GroupVersion().String() + " " + r.Resource
}

var label = regexp.MustCompile(`(\w+)="([^"]*)"`)

// deprecatedAPIs returns the release that removes each requested API. It is empty if none is planned.
func (s Server) deprecatedAPIs(ctx context.Context) (map[string]string, error) {
	metrics, err := s.Metrics(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = metrics.Close() }()
	removals := map[string]string{}
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		sample, found := strings.CutPrefix(lines.Text(), deprecatedMetric+"{")
		if !found {
			continue
		}
		labels := map[string]string{}
		for _, m := range label.FindAllStringSubmatch(sample, -1) {
			labels[m[1]] = m[2]
		}
		removals[apiName(schema.GroupVersionResource{Group: labels["group"], Version: labels["version"], Resource: labels["resource"]})] = labels["removed_release"]
	}
	return removals, lines.Err()
}

// removalOf returns the release that removes a kind, if the client library knows of one.
func removalOf(kind schema.GroupVersionKind) string {
	object, _ := scheme.Scheme.New(kind)
	if lifecycle, ok := object.(interface{ APILifecycleRemoved() (int, int) }); ok {
		major, minor := lifecycle.APILifecycleRemoved()
		return fmt.Sprintf("%d.%d", major, minor)
	}
	return ""
}

// before reports whether a is of an earlier minor release than b. It is false if either is no version.
func before(a, b string) bool {
	first, errA := version.ParseMajorMinor(a)
	second, errB := version.ParseMajorMinor(b)
	return errA == nil && errB == nil && first.LessThan(second)
}
