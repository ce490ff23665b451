package queue

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/command"
	"github.com/slipway-k8s/slipway/internal/defaults"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// tries is a command, and how often it is repeated if it fails.
type tries struct {
	command.Command
	retries  int
	interval time.Duration
}

func withArguments(argv []string, timeout time.Duration, arguments ...string) command.Command {
	return command.Command{Argv: slices.Concat(argv, arguments), Timeout: timeout}
}

// longest is how long all tries may take, as far as that is limited.
func (t tries) longest() time.Duration {
	return time.Duration(min(t.retries, 20)+1) * (t.Timeout + t.interval)
}

// run returns the command's failure, or an error if it was not let finish. Before each further try the
// entry must be as it was, and needless, if given, may call the tries off.
func (t tries) run(ctx context.Context, w plan.World, unchanged state.Swap, needless func() bool) (failure, err error) {
	for try := 0; ; try++ {
		result, failure := w.Commands.Run(ctx, t.Command)
		noteOutput(w.Note, t.Command, result)
		if failure == nil || ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if w.Note(failure.Error()); try == t.retries {
			return failure, nil
		}
		if err := w.Clock.Sleep(ctx, t.interval); err != nil {
			return nil, err
		}
		if err := commit(ctx, w, unchanged); err != nil || needless != nil && needless() {
			return nil, err
		}
	}
}

// Checks returns the commands whose verdicts Decide needs, by their key in observed.Cluster.Verdicts.
// A key changes with its entry, so no verdict from before a command counts after it.
func Checks(s *state.State) map[string]command.Command {
	if s.Paused || s.Cluster.ManagementState != "" && s.Cluster.ManagementState != slipway.Managed {
		return nil
	}
	checks := map[string]command.Command{}
	settings := s.Cluster.Reboot
	for _, stored := range s.Reboots.Entries() {
		if e := stored.Entry; e.Status == slipway.RebootRebooting && e.Stage != slipway.StageBooted && len(settings.BootCheckCommand) > 0 {
			since := strconv.FormatInt(e.LastTransitionTime.Unix(), 10)
			checks[bootCheckKey(e)] = withArguments(settings.BootCheckCommand, seconds(settings.CommandTimeoutSeconds, defaults.RebootCommandSeconds), e.Node, since)
		}
	}
	for _, stored := range s.Repairs.Entries() {
		e := stored.Entry
		if procedure, err := s.Cluster.Repair.FindOperation(e.MachineType, e.Operation); err == nil && !e.Finished() && !e.Deleted {
			checks[healthCheckKey(e)] = withArguments(procedure.HealthCheckCommand, seconds(procedure.CommandTimeoutSeconds, defaults.RepairCommandSeconds), e.Address)
		}
	}
	return checks
}

func bootCheckKey(e slipway.RebootEntry) string {
	return fmt.Sprint("reboot/", e.Index, "/", e.Stage, "/", e.LastTransitionTime.Unix())
}

func healthCheckKey(e slipway.RepairEntry) string {
	return fmt.Sprint("repair/", e.Index, "/", e.Step, "/", e.StepStatus, "/", e.Stage, "/", e.LastTransitionTime.Unix())
}
