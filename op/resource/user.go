package resource

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	// batchSize bounds the work that a leader's death repeats, and the time before a pause takes hold.
	batchSize      = 250
	restoredSingly = 20
	// A retry takes retryChunk resources at a time, and begins no more after retryTime, since each may wait for a webhook.
	retryChunk = 16
	retryTime  = 10 * time.Second
	// mostNamed is how many resources one difference names.
	mostNamed = 5
	// longestError keeps a refusal that quotes its whole object out of the store and the status.
	longestError = 1000
)

// decideResources makes a few operations, however many resources there are. Those for resources in trouble
// are apart from the rest, so that only they back off.
func decideResources(v *plan.View, p *plan.Plan) {
	if v.State.ResourceBatch {
		p.Add(plan.Operation{
			ID: "resources/finish", Name: "resource-finish", Summary: "finish storing the resources", Reason: "some are not under their keys yet", Phase: slipway.PhaseK8sMaintain,
			Steps: []plan.Step{{Name: "copy-batch", Run: func(ctx context.Context, w plan.World) error { return w.Resources.Finish(ctx) }}},
		})
		return
	}
	byKey, entries := survey(v.State, v.Seen.Kube.Kinds)
	p.Resources = append(p.Resources, statuses(byKey)...)
	gone, by := maps.Clone(v.State.Outcomes), map[standing][]*entry{}
	for _, e := range entries {
		delete(gone, e.Key)
		by[e.standing] = append(by[e.standing], e)
	}

	// One that failed may be in a slow retry, whose claim on it must not keep the others waiting.
	failedBefore := func(e *entry) bool { return e.outcome.Error != "" }
	for _, due := range [][]*entry{slices.DeleteFunc(slices.Clone(by[fresh]), failedBefore), slices.DeleteFunc(by[fresh], func(e *entry) bool { return !failedBefore(e) })} {
		if len(due) > 0 {
			o := applyBatch(v, "apply", due, "new or changed")
			o.WaitsFor = holdUp(v)
			o.Settling = o.WaitsFor != ""
			p.Add(o)
		}
	}
	// The first few go singly, so that one that is fought over backs off alone.
	for due, size := by[drifted], 1; len(due) > 0; due = due[size:] {
		if len(by[drifted])-len(due) >= restoredSingly {
			size = len(due)
		}
		p.Add(applyBatch(v, "restore", due[:size], "edited or deleted in the cluster"))
	}
	if len(by[hindered]) > 0 {
		p.Add(retryBatch(v, "hindered", by[hindered]))
	}
	if len(by[refused]) > 0 {
		p.Add(retryBatch(v, "refused", by[refused]))
	}
	if idle := by[unserved]; len(idle) > 0 {
		p.Add(wait("resource-kinds", "apply "+named(idle), "no CRD has defined the kind", fmt.Sprintf("the API server to serve the kind %s in %s", idle[0].Kind, idle[0].GroupVersionKind().GroupVersion()), false))
	}
	if idle := by[unseen]; len(idle) > 0 {
		p.Add(wait("resource-watches", "look at "+named(idle), idle[0].why, "the watch on the kind "+idle[0].Kind, true))
	}
	if bad := by[unusable]; len(bad) > 0 {
		p.Add(plan.Operation{
			ID: "resources/unusable", Name: "resource-apply", Summary: "apply " + named(bad), Reason: "it is stored", Problem: reasons(bad), Phase: slipway.PhaseK8sMaintain,
		})
	}
	if len(gone) > 0 {
		p.Add(forget(slices.Sorted(maps.Keys(gone))))
	}
}

// holdUp names what new resources should not overtake, or is empty.
func holdUp(v *plan.View) string {
	// A user's webhook could keep cluster DNS from ever being made.
	if slices.ContainsFunc(Refs(), func(r observed.ObjectRef) bool { return v.State.Objects[r.Key()].Manifest == "" }) {
		return "the built-in objects"
	}
	for _, kind := range v.Seen.Kube.Kinds {
		if kind.Loading {
			return "the API server to list their kinds"
		}
	}
	return ""
}

func named(entries []*entry) string {
	if len(entries) == 1 {
		return entries[0].Key
	}
	return fmt.Sprintf("%d resources", len(entries))
}

// lines gives key and reason for the first few entries.
func lines(entries []*entry, most int) (lines []string) {
	for _, e := range entries[:min(len(entries), most)] {
		lines = append(lines, e.Key+": "+e.why)
	}
	if len(entries) > most {
		lines = append(lines, fmt.Sprintf("and %d more; see `ckecli resource status`", len(entries)-most))
	}
	return lines
}

func list(entries []*entry) string { return strings.Join(lines(entries, 10*mostNamed), "\n") + "\n" }

func reasons(entries []*entry) string { return strings.Join(lines(entries, mostNamed), "; ") }

func claims(keys ...string) (claims []plan.Claim) {
	for _, key := range keys {
		claims = append(claims, plan.Claim{Name: "resource/" + key})
	}
	return claims
}

func forget(keys []string) plan.Operation {
	changes := make([]state.Change, len(keys))
	for i, key := range keys {
		changes[i] = state.DeleteOutcome(key)
	}
	return plan.Operation{
		ID: "resources/forget", Name: "resource-forget", Summary: "forget the resources that were deleted", Reason: "their objects stay in the cluster",
		Phase: slipway.PhaseK8sMaintain, Claims: claims(keys...), Steps: []plan.Step{plan.Record("forget-outcomes", changes...)},
	}
}

func batch(id, summary, reason string, entries []*entry, run func(context.Context, plan.World) error) plan.Operation {
	o := plan.Operation{
		ID: "resources/" + id, Name: "resource-apply", Summary: summary, Reason: reason, Phase: slipway.PhaseK8sMaintain,
		Steps: []plan.Step{{Name: "apply-resource", Run: run}},
	}
	for _, e := range entries {
		o.Claims = append(o.Claims, claims(e.Key)...)
	}
	return o
}

// applyBatch takes the first of those that are due. It succeeds even if some fail: their outcomes say so, and the next plan takes them up.
func applyBatch(v *plan.View, verb string, due []*entry, reason string) plan.Operation {
	entries, trust := due[:min(len(due), batchSize)], v.State.Trust
	o := batch(verb+"/"+due[0].Key, verb+" "+named(due), reason, entries, func(ctx context.Context, w plan.World) error {
		_, err := applyAndRecord(ctx, w, entries, trust)
		return err
	})
	if len(due) > 1 {
		o.Diff = list(due)
	}
	return o
}

func retryBatch(v *plan.View, id string, entries []*entry) plan.Operation {
	trust, chunks := v.State.Trust, slices.Collect(slices.Chunk(entries, retryChunk))
	return batch(id, "apply "+named(entries), "the last try failed", entries, func(ctx context.Context, w plan.World) error {
		began := w.Clock.Now()
		first, left := began.Nanosecond()%len(chunks), slices.Clone(chunks) // Each gets its turn, however slow the others.
		for i := 0; i < len(chunks) && w.Clock.Now().Sub(began) < retryTime; i++ {
			at := (first + i) % len(chunks)
			failed, err := applyAndRecord(ctx, w, chunks[at], trust)
			if left[at] = failed; err != nil {
				return err
			}
		}
		if failed := slices.Concat(left...); len(failed) > 0 {
			return stillFailing{reasons(failed), entries[0].standing == hindered}
		}
		return nil
	})
}

// stillFailing makes a retry back off.
type stillFailing struct {
	reasons string
	passing bool
}

func (s stillFailing) Error() string { return s.reasons }

// Patient keeps the wait for a webhook from counting as a failure.
func (s stillFailing) Patient() bool { return s.passing }

// applyAndRecord returns copies of the entries that failed, each with its reason.
func applyAndRecord(ctx context.Context, w plan.World, entries []*entry, trust state.Trust) (failed []*entry, err error) {
	var (
		changes   []state.Change
		documents [][]manifest.Document
		sent      [][]*entry
	)
	note := func(e *entry, result observed.Applied) {
		outcome := state.Outcome{Written: state.Written{Manifest: e.digest, Result: result.Result}}
		if result.Err != nil {
			text := result.Err.Error()
			outcome.Error, outcome.Passing = strings.ToValidUTF8(text[:min(len(text), longestError)], ""), result.Passing
			failed = append(failed, &entry{Resource: e.Resource, why: outcome.Error})
			w.Note(e.Key + ": " + outcome.Error)
		}
		if outcome != e.outcome {
			changes = append(changes, state.PutOutcome(e.Key, outcome))
		}
	}
	for _, e := range entries {
		d, unready := complete(ctx, w, e, trust)
		if unready != nil {
			note(e, *unready)
			continue
		}
		if last := len(sent) - 1; last < 0 || sent[last][0].rank != e.rank {
			documents, sent = append(documents, nil), append(sent, nil)
		}
		last := len(sent) - 1
		documents[last], sent[last] = append(documents[last], d), append(sent[last], e)
	}
	for rank, results := range w.Resources.Apply(ctx, documents) {
		for i, result := range results {
			note(sent[rank][i], result)
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err() // What was cut short has not failed.
	}
	return failed, w.Store.Record(ctx, changes...)
}
