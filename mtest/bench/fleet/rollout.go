package fleet

import (
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/mtest/bench/standin"
)

func (b *bench) rollout(s *site) error {
	times := s.series("kubelet rollout", "s")
	for range b.Runs {
		took, err := s.rollOut("rollout", s.wholeCluster())
		if err != nil {
			return err
		}
		s.record(&times, took.Seconds())
	}
	b.rollouts[len(s.Nodes)] = times
	b.add(named(times))
	return b.notePeak(s, "the rollouts")
}

// rollOut edits a setting of the kubelet, and waits until the goal's nodes have been confirmed with it.
func (s *site) rollOut(work string, g goal) (time.Duration, error) {
	s.maxPods++
	took, err := s.change(work, g, s.moved())
	if err != nil {
		return 0, err
	}
	most := s.MostMoving()
	if s.Logf("  at most %d kubelets moved at once", most); most > window {
		return 0, fmt.Errorf("%d kubelets moved at once, and only %d may", most, window)
	}
	return took, nil
}

func (s *site) moved() func(*standin.Node) bool {
	setting := fmt.Sprintf(`"maxPods": %d,`, s.maxPods)
	return func(n *standin.Node) bool { return n.KubeletHas(setting) }
}
