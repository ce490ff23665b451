package node

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	masterKey = "cke.cybozu.com/master"
	// managedAnnotation lists the marks that came from the cluster file, so that they go when they leave it.
	managedAnnotation = "cke.cybozu.com/managed-marks"
	// bootAnnotation is the boot for which boot_taints were last put on.
	bootAnnotation = "cke.cybozu.com/boot-id"
)

// managed is the value of managedAnnotation. A taint is key:effect.
type managed struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	Taints      []string `json:"taints,omitempty"`
}

func taintID(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }

// reserved reports whether a key is removed from a Node whenever the file does not have it, as in CKE.
func reserved(key string) bool {
	if key == observed.CordonAnnotation || key == bootAnnotation {
		return false
	}
	return strings.HasPrefix(key, "cke.cybozu.com/") || strings.Contains(key, ".cke.cybozu.com/") ||
		key == "node-role.kubernetes.io/master" || key == "node-role.kubernetes.io/control-plane"
}

// judgedMarks is what was made of a Node's marks.
type judgedMarks struct {
	judged     bool
	have, want observed.Marks
	kinds      []string
}

func mark(v *plan.View, p *plan.Plan, n *plan.Node, object observed.KubeNode) {
	last := plan.Note[judgedMarks](n, "marks")
	if !last.judged || !reflect.DeepEqual(&last.have, &object.Marks) {
		want := wantedMarks(v, n, object.Marks)
		if *last = (judgedMarks{true, object.Marks, want, markDifference(object.Marks, want)}); len(last.kinds) == 0 {
			last.want = object.Marks // They are alike, and a fleet's take room.
		}
	}
	marks, reason := last.want, slices.Clip(last.kinds)
	var podRanges []netip.Prefix
	if object.PodCIDR == "" && v.Cluster.PodNetwork != nil && len(n.Member.PodSubnets()) == len(v.Cluster.PodNetwork.Subnets()) {
		podRanges = n.Member.PodSubnets()
		reason = append(reason, "pod range")
	}
	if len(reason) == 0 {
		return
	}
	name := n.Name()
	o := operation(n, "marks", "update-node", "update Node "+name, "it differs in "+strings.Join(reason, ", "))
	o.Claims = []plan.Claim{{Name: "update-node", Limit: v.MaxConcurrentUpdates, Throttle: true}}
	for _, t := range marks.Taints {
		if t.Effect == corev1.TaintEffectNoExecute && !slices.ContainsFunc(object.Marks.Taints, func(old corev1.Taint) bool { return old.MatchTaint(&t) }) {
			o.Destructive = fmt.Sprintf("the taint %s evicts the pods on %s that do not tolerate it", taintID(t), name)
		}
	}
	o.Steps = []plan.Step{{Name: "update-node", Run: func(ctx context.Context, w plan.World) error {
		return w.Kube.MarkNode(ctx, name, object.ResourceVersion, marks, podRanges)
	}}}
	p.Add(o)
}

// wantedMarks is what the Node has now, less what the file has dropped, plus what the file has.
func wantedMarks(v *plan.View, n *plan.Node, have observed.Marks) observed.Marks {
	var before managed
	_ = json.Unmarshal([]byte(have.Annotations[managedAnnotation]), &before) // Missing or mangled, it lists nothing.
	now := managed{Labels: slices.Sorted(maps.Keys(n.Labels)), Annotations: slices.Sorted(maps.Keys(n.Annotations))}
	for _, t := range n.Taints {
		now.Taints = append(now.Taints, taintID(t))
	}

	marks := observed.Marks{Labels: overlay(have.Labels, before.Labels, n.Labels), Annotations: overlay(have.Annotations, before.Annotations, n.Annotations)}
	if len(now.Labels)+len(now.Annotations)+len(now.Taints) > 0 {
		encoded, _ := json.Marshal(now) // Lists of strings always encode.
		marks.Annotations[managedAnnotation] = string(encoded)
	}
	taints := slices.Clone(n.Taints)
	if n.ControlPlane {
		marks.Labels[masterKey] = "true"
		if v.Cluster.TaintControlPlane {
			taints = append(taints, corev1.Taint{Key: masterKey, Effect: corev1.TaintEffectPreferNoSchedule})
		}
	}
	bootTaints := v.Cluster.Options.Kubelet.BootTaints
	if last := have.Annotations[bootAnnotation]; len(bootTaints) == 0 {
		delete(marks.Annotations, bootAnnotation)
	} else if n.Report() != nil && last != n.Report().Host.BootID {
		marks.Annotations[bootAnnotation] = n.Report().Host.BootID
		// The first time, kubelet has put them on as it registered.
		if last != "" {
			taints = append(taints, bootTaints...)
		}
	}

	marks.Taints = slices.DeleteFunc(slices.Clone(have.Taints), func(t corev1.Taint) bool {
		same := func(other corev1.Taint) bool { return other.MatchTaint(&t) }
		return !slices.ContainsFunc(taints, same) && !slices.ContainsFunc(bootTaints, same) && (reserved(t.Key) || slices.Contains(before.Taints, taintID(t)))
	})
	for _, t := range taints {
		if i := slices.IndexFunc(marks.Taints, func(old corev1.Taint) bool { return old.MatchTaint(&t) }); i >= 0 {
			marks.Taints[i].Value = t.Value
		} else {
			marks.Taints = append(marks.Taints, t)
		}
	}
	return marks
}

func overlay(have map[string]string, managedBefore []string, wanted map[string]string) map[string]string {
	merged := make(map[string]string, len(have)+len(wanted))
	for key, value := range have {
		if !reserved(key) && !slices.Contains(managedBefore, key) {
			merged[key] = value
		}
	}
	maps.Copy(merged, wanted)
	return merged
}

func markDifference(have, want observed.Marks) (kinds []string) {
	if !maps.Equal(have.Labels, want.Labels) {
		kinds = append(kinds, "labels")
	}
	if !maps.Equal(have.Annotations, want.Annotations) {
		kinds = append(kinds, "annotations")
	}
	if !slices.EqualFunc(have.Taints, want.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }) {
		kinds = append(kinds, "taints")
	}
	return kinds
}
