package op_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/command"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/queue"
)

func (w *world) Swap(ctx context.Context, swaps ...state.Swap) error {
	for _, s := range swaps {
		if !bytes.Equal(w.shared[s.Key], s.Old) {
			return state.ErrConflict
		}
		w.shared[s.Key] = s.Value
		if err := w.Record(ctx, s.Change); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) Now() time.Time { return w.now }

func (w *world) Sleep(context.Context, time.Duration) error { return nil }

// Run knows the commands power-on and fail. All others do nothing.
func (w *world) Run(_ context.Context, c command.Command) (command.Result, error) {
	switch c.Argv[0] {
	case "fail":
		return command.Result{}, errors.New("fail: exit status 1")
	case "power-on":
		w.hosts[c.Argv[1]].off = false
	}
	return command.Result{}, nil
}

// verdicts lets every check pass for a machine that is on.
func (w *world) verdicts() map[string]observed.Verdict {
	verdicts := map[string]observed.Verdict{}
	for key, check := range queue.Checks(w.state) {
		verdicts[key] = observed.Verdict{Began: w.now, Output: "false"}
		if h := w.hosts[check.Argv[1]]; h != nil && !h.off && !h.failsChecks {
			verdicts[key] = observed.Verdict{Began: w.now, Passed: true, Output: "true"}
		}
	}
	return verdicts
}

func (h *host) Stop(_ context.Context, name service.Name) error { return h.harm(name, "stopped") }

// Reboot takes the machine down until the scenario has it boot.
func (h *host) Reboot(context.Context, string) error {
	h.off = true
	return nil
}

// enqueue handles "reboot NAME…" and "repair OPERATION NAME".
func (w *world) enqueue(kind, rest string) error {
	var addresses []string
	words := strings.Fields(rest)
	for _, word := range words {
		if n, found := w.state.Cluster.FindNode(word); found {
			word = n.Address
		}
		addresses = append(addresses, word)
	}
	if kind == "reboot" {
		return w.Swap(context.Background(), w.state.AddReboots(addresses...)...)
	}
	return w.Swap(context.Background(), w.state.AddRepair(slipway.RepairEntry{Operation: words[0], MachineType: "any", Address: addresses[1]})...)
}
