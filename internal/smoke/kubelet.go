package smoke

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/smoke/probe"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const kubeletRemedy = "the control planes must reach port 10250 of the node; see also `journalctl -u cke-kubelet` there"

// checkLogs also shows that each server listens.
func (r *run) checkLogs(ctx context.Context) error {
	running := r.passing(Pod)
	if len(running) > 0 {
		r.Progress("checking logs, exec and the traffic between pods")
	}
	each(ctx, running, func(_ int, n *node) {
		limited, cancel := context.WithTimeout(ctx, r.patience)
		defer cancel()
		why := errors.New("no answer in " + r.patience.String())
		for pause := pollPause; ; pause *= 2 {
			err := r.readGreeting(limited, n)
			if err == nil {
				n.pass(Logs)
				return
			} else if limited.Err() == nil {
				why = err
			}
			late := wait.Sleep(limited, pause) != nil
			if ctx.Err() != nil || r.podEnded(ctx, n) {
				return
			} else if late {
				n.fail(Logs, "read the pod's log: "+why.Error(), kubeletRemedy)
				return
			}
		}
	})
	return nil
}

func (r *run) readGreeting(ctx context.Context, n *node) error {
	request := r.pods().GetLogs(n.pod, &corev1.PodLogOptions{Container: objectName, LimitBytes: new(int64(4096))}).Do(ctx)
	if err := request.Error(); err != nil {
		return err
	}
	if log, _ := request.Raw(); !strings.Contains(string(log), probe.Greeting(r.serverName(n))) { // Its error is the one above.
		return fmt.Errorf("it holds %.200q, and not what the pod wrote", log)
	}
	return nil
}

// probeFrom runs probes in a node's pod, and so checks exec. If they did not run, it says so in the node's checks and returns false.
func (r *run) probeFrom(ctx context.Context, n *node, probes []probe.Probe) ([]probe.Result, bool) {
	giveUp := time.Now().Add(r.patience)
	for pause := pollPause; ; pause *= 2 {
		results, err := r.exec(ctx, n, probes)
		if err == nil {
			n.pass(Exec)
			return results, true
		}
		late := time.Until(giveUp) < pause || wait.Sleep(ctx, pause) != nil
		if ctx.Err() != nil || r.podEnded(ctx, n) {
			return nil, false
		} else if late {
			n.fail(Exec, "run a command in the pod: "+err.Error(), kubeletRemedy)
			n.skipRest("it needs exec")
			return nil, false
		}
	}
}

func (r *run) exec(ctx context.Context, n *node, probes []probe.Probe) (results []probe.Result, err error) {
	request, err := json.Marshal(probe.Request{Patience: r.patience, Probes: probes})
	if err != nil {
		return nil, err
	}
	limit := r.patience + 10*time.Second
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	output, err := r.client.Exec(limited, r.report.Namespace, n.pod, objectName, []string{"/cke-node", "smoke", "probe", string(request)})
	switch {
	case err != nil && time.Since(began) >= limit:
		return nil, fmt.Errorf("no answer in %s", limit)
	case err != nil:
		return nil, err
	case json.Unmarshal(output, &results) != nil || len(results) != len(probes):
		return nil, fmt.Errorf("it printed %.200q", output)
	}
	return results, nil
}
