package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Plan is every difference between what is wanted and what was seen, most urgent first.
type Plan struct {
	Operations []Operation
	// Services describes the installed services, by node address.
	Services map[string][]slipway.ServiceStatus
	// Resources describes the objects that Slipway keeps in Kubernetes.
	Resources []slipway.ResourceStatus
	// Migrations are the long changes that are under way.
	Migrations []Migration
	// Until, if set, is when a difference that is not there yet comes about through the passing of time alone.
	Until time.Time
	// Placed lists the services of all nodes, but only during an upgrade.
	Placed []Placed

	ids map[string]bool
}

// Migration is a change of many operations, such as an upgrade, a restore or a rotation.
type Migration struct {
	// Reason is one word, for the condition Migrating.
	Reason string
	// Progress says what changes and how far it has come.
	Progress string
}

// Add appends an operation, unless the plan has one with its ID already.
func (p *Plan) Add(o Operation) {
	if p.ids[o.ID] {
		return
	}
	if p.ids == nil {
		p.ids = map[string]bool{}
	}
	p.ids[o.ID] = true
	if len(p.Operations) == cap(p.Operations) {
		p.Operations = slices.Grow(p.Operations, len(p.Operations)) // By itself, append would copy a long plan five times over.
	}
	p.Operations = append(p.Operations, o)
}

// Earlier returns the earlier of two times, of which a zero one is never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Operation is one difference and the steps that mend it. It may run only if it is Ready.
type Operation struct {
	// ID stays the same from pass to pass, and keys the operation's back-off.
	ID string
	// Name goes into the record.
	Name    string
	Summary string
	Reason  string
	// Address and Service say what it acts on, where they apply.
	Address string
	Service service.Name
	Phase   slipway.Phase
	// Queue names the queue whose work it is, if any.
	Queue string
	// Routine work follows every other change, and gets no record.
	Routine bool

	// WaitsFor names what must happen first.
	WaitsFor string
	// Until, if set, is when the decision may change through the passing of time alone.
	Until time.Time
	// Settling means that the wait should end by itself, and soon.
	Settling bool
	// Problem says why a person is needed, and Log may back it up.
	Problem string
	Log     []string
	// Deferred differences are left on purpose, until what WaitsFor names.
	Deferred bool

	Diff, Destructive, Outage string

	Claims []Claim
	Steps  []Step
}

// Ready reports whether nothing but its claims and its back-off keeps the operation from running.
func (o Operation) Ready() bool {
	return len(o.Steps) > 0 && o.WaitsFor == "" && o.Problem == "" && !o.Deferred
}

// Step is the unit of work between which an operation may be cut off.
type Step struct {
	Name string
	// OwnDeadline exempts a step that grows with its data, and watches its own time, from the controller's limit.
	OwnDeadline bool
	Run         func(ctx context.Context, w World) error
}

// Claim is a share of something that an operation disturbs.
type Claim struct {
	Name string
	// Limit is how many operations may hold it, this one included. Zero means one.
	Limit int
	// Throttle means that it only bounds load: what one holder does has no bearing on the next,
	// which may therefore start without a fresh look.
	Throttle bool
	// Lapses, if set, is how long a holder counts.
	Lapses time.Duration
	// RetryLimit, if set, is how many of the holders may have failed last time, so that those which keep failing leave room.
	RetryLimit int
	// Yield takes no share, and only waits until nobody holds one.
	Yield bool
}

// Crowd is held by whatever acts on a worker, so that a fleet's work swamps neither the controller nor the store.
// It lapses, or nodes that hang would come to hold up all others.
var Crowd = Claim{Name: "crowd", Limit: 500, Throttle: true, Lapses: 3 * time.Second}

// Quorum is held by whatever takes a working etcd member or API server away, or changes etcd's member list.
var Quorum = Claim{Name: "quorum"}

// ServiceClaim is held by whatever changes one service on one node.
func ServiceClaim(name service.Name, address string) Claim {
	return Claim{Name: "service/" + string(name) + "/" + address}
}

// NodeClaim is held by whatever takes a node into the cluster or out of it.
func NodeClaim(address string) Claim { return Claim{Name: "node/" + address} }

// Generations is held by whatever records a generation or the state of an upgrade.
var Generations = Claim{Name: "generations"}

// Roster is held by whatever writes the roster.
var Roster = Claim{Name: "roster"}

// ErrStale means that a step looked again and found its operation no longer safe or wanted.
// That is no fault: the next plan will know better.
var ErrStale = errors.New("the cluster has changed since this was planned")

// Stalef wraps ErrStale with what changed.
func Stalef(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrStale, fmt.Sprintf(format, args...))
}

// Record is a step that writes to the store.
func Record(name string, changes ...state.Change) Step {
	return Step{Name: name, Run: func(ctx context.Context, w World) error { return w.Store.Record(ctx, changes...) }}
}

// RecordIfWanted is StillWanted and Record in one, for a record that limits which files may be stored after it.
func RecordIfWanted(v *View, name string, changes ...state.Change) Step {
	generation := v.State.Generation
	return Step{Name: name, Run: func(ctx context.Context, w World) error {
		err := w.Store.RecordIfCurrent(ctx, generation, changes...)
		if err != nil && w.Store.CheckCurrent(ctx, generation) != nil {
			return fmt.Errorf("%w: %w", ErrStale, err)
		}
		return err
	}}
}

// StillWanted is the step before a destructive one: it fails if the cluster file has changed.
func StillWanted(v *View) Step {
	generation := v.State.Generation
	return Step{Name: "check-wanted", Run: func(ctx context.Context, w World) error {
		if err := w.Store.CheckCurrent(ctx, generation); err != nil {
			return fmt.Errorf("%w: %w", ErrStale, err)
		}
		return nil
	}}
}
