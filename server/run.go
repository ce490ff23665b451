package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/op/plan"
)

// stepTimeout is a backstop for the steps' own deadlines.
const stepTimeout = 30 * time.Minute

// maxRecordInfo bounds what a command that is tried many times adds to its record.
const maxRecordInfo = 16 << 10

// runLate is run for an operation that no pass has just chosen, and that a pause or an edit may have overtaken.
// Its check does not repeat plan.StillWanted, which many operations lack, and which does not withdraw the backlog.
func (c *controller) runLate(ctx context.Context, world plan.World, o plan.Operation, generation int64) {
	if err := world.Store.CheckCurrent(ctx, generation); err != nil {
		c.dispatcher.withdraw()
		c.dispatcher.end(o.ID, fmt.Errorf("%w: %w", plan.ErrStale, err))
		c.poke()
		return
	}
	c.run(ctx, world, o)
}

// run carries out one operation and keeps its record.
func (c *controller) run(ctx context.Context, world plan.World, o plan.Operation) {
	log := c.Log.With("operation", o.Name, "summary", o.Summary)
	log.Info("begin", "reason", o.Reason)
	ended := c.Monitor.operationBegan(o.Name)
	record := &slipway.Record{
		Status: slipway.RecordRunning, Operation: o.Name, Targets: []string{}, StartAt: time.Now().UTC(),
		Info: o.Summary + ": " + o.Reason, Command: slipway.Command{Name: o.Steps[0].Name, Target: string(o.Service)},
	}
	if o.Address != "" {
		record.Targets = []string{o.Address}
	}

	world.Note = func(line string) {
		log.Info("note", "text", line)
		if len(record.Info) < maxRecordInfo {
			record.Info += "\n" + line
		}
	}

	// The record is a fenced write, so a deposed leader stops before each step.
	var err error
	if !o.Routine {
		err = c.leader.BeginRecord(ctx, record)
	}
	if err == nil {
		err = c.runSteps(ctx, world, o, record)
		record.Status, record.EndAt = slipway.RecordCompleted, time.Now().UTC()
		if err != nil {
			record.Status, record.Error = slipway.RecordCancelled, err.Error()
		}
		// If this fails, the next leader closes the record.
		if !o.Routine {
			_ = c.leader.UpdateRecord(ctx, record)
		}
	}

	switch {
	case err == nil:
		log.Info("done", "took", record.EndAt.Sub(record.StartAt).Round(time.Millisecond))
	case ctx.Err() != nil || errors.Is(err, plan.ErrStale):
		log.Info("given up", "step", record.Command.Name, "why", err)
	default:
		log.Error("failed", "step", record.Command.Name, "error", err)
	}
	ended(err)
	c.dispatcher.end(o.ID, err)
	c.poke()
}

func (c *controller) runSteps(ctx context.Context, world plan.World, o plan.Operation, record *slipway.Record) error {
	for i, step := range o.Steps {
		c.dispatcher.step(o.ID, step.Name)
		if i > 0 && !o.Routine {
			record.Command.Name = step.Name
			if err := c.leader.UpdateRecord(ctx, record); err != nil {
				return fmt.Errorf("record the step: %w", err)
			}
		}
		if err := runStep(ctx, world, step); err != nil {
			return err
		}
	}
	return nil
}

func runStep(ctx context.Context, world plan.World, step plan.Step) error {
	if !step.OwnDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, stepTimeout)
		defer cancel()
	}
	return step.Run(ctx, world)
}
