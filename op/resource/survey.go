package resource

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/state"
)

// standing is where a resource is on its way into the cluster.
type standing int

const (
	applied standing = iota
	// fresh is new or changed, and drifted was edited or deleted in the cluster.
	fresh
	drifted
	// hindered failed for a reason that may pass, and refused for one that will not.
	hindered
	refused
	// unserved waits for its kind, and unseen for the watch on it.
	unserved
	unseen
	// unusable cannot even be tried.
	unusable
)

// entry is a resource and what was found of it.
type entry struct {
	*state.Resource
	*state.Reading
	rank int
	// digest covers all that goes into the object.
	digest   string
	outcome  state.Outcome
	exists   bool
	standing standing
	why      string
}

func all(st *state.State) []*state.Resource {
	var own []*state.Resource
	if st.Cluster != nil {
		own = slices.Clone(optional(st.Cluster))
	}
	return slices.AppendSeq(own, maps.Values(st.Resources))
}

// Kinds names the kinds to watch.
func Kinds(st *state.State) map[schema.GroupVersionKind]bool {
	kinds := map[schema.GroupVersionKind]bool{}
	for _, r := range all(st) {
		if reading := r.Read(); reading.Err == nil {
			kinds[reading.GroupVersionKind()] = true
		}
	}
	return kinds
}

// Statuses describes the resources by key, given the watches on their kinds.
func Statuses(st *state.State, kinds map[schema.GroupVersionKind]observed.Kind) []slipway.ResourceStatus {
	byKey, _ := survey(st, kinds)
	return statuses(byKey)
}

func statuses(entries []*entry) []slipway.ResourceStatus {
	described := make([]slipway.ResourceStatus, len(entries))
	for i, e := range entries {
		described[i] = slipway.ResourceStatus{
			Key: e.Key, Exists: e.exists, Applied: e.standing == applied, Failed: e.standing == refused || e.standing == unusable, Message: e.why,
		}
	}
	return described
}

// IsBuiltIn reports whether Slipway keeps that object itself in every cluster.
func IsBuiltIn(id manifest.ID) bool {
	return slices.ContainsFunc(Refs(), func(r observed.ObjectRef) bool {
		return id == manifest.ID{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
	})
}

// survey judges every resource. It returns them by key, and in the order of applying.
func survey(st *state.State, kinds map[schema.GroupVersionKind]observed.Kind) (byKey, entries []*entry) {
	for _, r := range all(st) {
		e := &entry{Resource: r, Reading: r.Read(), outcome: st.Outcomes[r.Key]}
		e.rank, e.digest = rank(e.ID), e.Digest+trustIn(e.Reading, st.Trust)
		byKey = append(byKey, e)
	}
	// The sort is stable so that, under one key, Slipway's own comes first.
	slices.SortStableFunc(byKey, func(a, b *entry) int { return cmp.Compare(a.Key, b.Key) })
	ranks := map[int][]*entry{}
	for _, e := range byKey {
		ranks[e.rank] = append(ranks[e.rank], e)
	}
	for _, rank := range slices.Sorted(maps.Keys(ranks)) {
		entries = append(entries, ranks[rank]...)
	}

	holders, coming := make(map[manifest.ID]string, len(entries)), map[schema.GroupKind]bool{}
	for _, e := range entries {
		kind, watched := kinds[e.GroupVersionKind()]
		if !watched {
			kind.Unknown = "the API server has not been asked"
		}
		id := e.ID
		if kind.Unknown == "" && !kind.Namespaced {
			id.Namespace = ""
		}
		switch {
		case e.Err != nil:
			e.standing, e.why = unusable, fmt.Sprintf("it cannot be read: %v; set it again, or delete it", e.Err)
		case IsBuiltIn(id):
			e.standing, e.why = unusable, "Slipway keeps this object itself; delete the resource"
		case holders[id] != "":
			e.standing, e.why = unusable, fmt.Sprintf("this object is already kept as %s; delete this resource", holders[id])
		default:
			holders[id] = e.Key
			e.judge(kind, kind.Objects[types.NamespacedName{Namespace: id.Namespace, Name: id.Name}], coming[id.GroupKind()])
			coming[e.Adds] = e.standing == fresh
		}
	}
	return byKey, entries
}

// judge sets the standing. crdComing means that the CRD of its kind is about to be applied.
func (e *entry) judge(kind observed.Kind, live state.Object, crdComing bool) {
	e.exists = live.UID != ""
	switch {
	case kind.Unserved && !crdComing && closedGroup(e.Group):
		e.standing, e.why = unusable, kind.Unknown+"; check its apiVersion and kind"
	case kind.Unserved && !crdComing:
		e.standing, e.why = unserved, kind.Unknown+"; it is applied once its CRD is"
	case e.outcome.Manifest == "":
		e.standing, e.why = fresh, "it is new"
	case e.outcome.Manifest != e.digest:
		e.standing, e.why = fresh, "it has changed"
	case e.outcome.Error != "" && e.outcome.Passing:
		e.standing, e.why = hindered, e.outcome.Error
	case e.outcome.Error != "":
		e.standing, e.why = refused, e.outcome.Error
	case kind.Unknown != "":
		e.standing, e.why = unseen, kind.Unknown
	case !e.exists:
		e.standing, e.why = drifted, "it was deleted or replaced in the cluster"
	case !live.Matches(e.outcome.Result):
		e.standing, e.why = drifted, "it was changed in the cluster"
	}
}

// closedGroup reports whether a group is one to which no CRD adds a kind.
func closedGroup(group string) bool {
	return !strings.Contains(group, ".") || scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}
