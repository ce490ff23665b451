package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/rotate"
)

// followRotations shows the progress until each rotation is over or waits for the operator, and says what comes next.
// It does not wait for the cluster to converge, since a worker that is off holds no rotation up.
func (s *session) followRotations(ctx context.Context, authority *pki.Authority, kinds []state.KeyKind, timeout time.Duration) error {
	options := s.serverOptions(authority)
	options.LeaveQueues = func() bool { return true }
	progress := newProgress(s.console, time.Now())
	f := s.newFollower(anyGeneration, options, progress)
	var rotations map[state.KeyKind]state.Rotation
	var cancelled state.KeyKind
	spared := ""
	f.goal = func(st *state.State) bool {
		before := rotations
		rotations = st.Trust.Rotations
		resting := true
		for _, kind := range kinds {
			r := rotations[kind]
			if r.Stage != before[kind].Stage && r.Stage != state.StageOver && r.Moves() {
				s.line(markDoing, "%s", rotate.Progress(kind, r))
			}
			// One that is finished is seen at its last step first, which lasts for a restart of every API server.
			if was := before[kind]; r.Stage == state.StageOver && was.Stage != state.StageOver && was.MayCancel(kind) {
				cancelled = kind
			}
			if names := r.Progress.SparedPods; names != "" && spared == "" {
				spared = names
				s.line(markWarning, "nothing would make these pods again, so they were not evicted; restart them yourself: %s", names)
			}
			resting = resting && (r.Stage == state.StageOver || r.Stage == state.StageWaiting && !r.Finish)
		}
		return resting
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	const resume = "it goes on while a controller runs, and the same command resumes it"
	switch err := f.run(limited); {
	case err == nil && cancelled != "":
		return fmt.Errorf("the rotation of %s was called off", cancelled)
	case err == nil:
	case ctx.Err() != nil:
		return fmt.Errorf("%w; %s", errInterrupted, resume)
	case limited.Err() != nil:
		progress.showUnfinished()
		return fmt.Errorf("the rotation is not done after %s; %s", timeout, resume)
	case errors.Is(err, errFailed), errors.Is(err, errPaused):
		progress.showUnfinished()
		return err
	default:
		return err
	}
	s.concludeRotations(progress, kinds, rotations)
	return nil
}

func (s *session) concludeRotations(p *progress, kinds []state.KeyKind, rotations map[state.KeyKind]state.Rotation) {
	if p.status != nil && slices.Contains(kinds, state.KindCA) {
		for _, n := range p.status.Nodes {
			if !n.SSHConnected && !n.Leaving {
				s.line(markWarning, "%s does not answer; a controller gives it the new certificates when it is back, which it needs once the rotation is finished", n.Name)
			}
		}
	}
	for _, kind := range kinds {
		if _, waits := rotations[kind]; !waits {
			s.line(markDone, "the rotation of %s is finished", kind)
			if kind == state.KindCA {
				s.say("Kubeconfigs and etcd users' certificates from before it must be issued anew: ckecli kubernetes issue > kubeconfig")
			}
			continue
		}
		s.line(markDone, "the rotation of %s has put the new key to use, and the old one is still trusted", kind)
		s.say("Next, %s.\nThen run: ckecli rotate finish", rotatableOf(kind).beforeFinish)
	}
}
