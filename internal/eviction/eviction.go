// Package eviction describes a drain as plain data, for those who decide on one and those who carry it out.
package eviction

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Slice is how long one call goes on draining, before its caller decides again.
const Slice = 30 * time.Second

// Policy says how a Node is to be drained. A nil selector selects all.
type Policy struct {
	Node string
	// Unreachable means that the machine does not answer over SSH. If its kubelet is silent too, it counts as dead, and nothing on it is protected.
	Unreachable bool
	// ProtectedNamespaces selects those whose pods are never deleted against a budget.
	ProtectedNamespaces *metav1.LabelSelector
	// ProtectedJobPods selects the running pods of Jobs that are never ended.
	ProtectedJobPods *metav1.LabelSelector
	// Limit is how long the call may try; it tries once in any case. Patience is how much of that a budget may go on refusing.
	Limit, Patience time.Duration
	// Interval is the least pause after a refusal.
	Interval time.Duration
}

// Blocked names what keeps a Node from being drained.
type Blocked struct {
	Obstacles string
	// Refused means that a budget or a Job stands firm, rather than that pods or volumes need more time.
	Refused bool
}

func (b *Blocked) Error() string { return b.Obstacles }

// Patient says that it is no fault, however often it repeats: budgets and grace periods may rightly take hours.
func (*Blocked) Patient() bool { return true }
