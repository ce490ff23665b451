package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/mtest/bench/figure"
	"github.com/slipway-k8s/slipway/mtest/bench/standin"
)

const (
	hangOneIn = 10
	// mostDelay is how many times longer the rest may take.
	mostDelay = 1.2
)

// split picks every tenth node, beginning with the first worker, which a rollout tries alone.
func (s *site) split() (tenth, rest []*standin.Node) {
	for i, n := range s.Nodes {
		if i%hangOneIn == 1 {
			tenth = append(tenth, n)
		} else {
			rest = append(rest, n)
		}
	}
	return tenth, rest
}

// hangAll has the nodes take the ways in turn.
func hangAll(nodes []*standin.Node, ways ...standin.Hang) {
	for i, n := range nodes {
		n.Hang(ways[i%len(ways)])
	}
}

// hang stops the nodes just before the edit, so the controller still takes half of them to be connected.
func (b *bench) hang(s *site) error {
	tenth, rest := s.split()
	well, hung := s.series("rollout on nine tenths, none hanging", "s"), s.series("rollout on nine tenths, the others hanging", "s")
	for range b.Runs {
		for _, times := range []*figure.Series{&well, &hung} {
			if times == &hung {
				hangAll(tenth, standin.Freeze, standin.Mute)
			}
			took, err := s.rollOut("hang", rest)
			if err != nil {
				return err
			}
			s.record(times, took.Seconds())
			if times == &hung {
				err = s.endHang(tenth)
			}
			if err == nil {
				err = s.awaitNodes(s.Nodes, s.moved())
			}
			if err == nil {
				err = s.awaitConverged(time.Time{})
			}
			if err != nil {
				return fmt.Errorf("let the last tenth catch up: %w", err)
			}
		}
	}
	b.add(figure.Ratio(fmt.Sprintf("rollout while a tenth of %d nodes hang", len(s.Nodes)), hung, well).AtMost(mostDelay))
	return nil
}

// endHang also checks that the nodes did hang.
func (s *site) endHang(nodes []*standin.Node) error {
	for _, n := range nodes {
		if s.moved()(n) {
			return fmt.Errorf("%s was updated while it should have hung", n.Name)
		}
		n.Recover()
	}
	return nil
}

// join builds a new cluster for each side of each run.
func (b *bench) join(ctx context.Context, size int) error {
	well := figure.Series{Name: fmt.Sprintf("%d nodes, bootstrap of nine tenths, none hanging", size), Unit: "s"}
	hung := figure.Series{Name: fmt.Sprintf("%d nodes, bootstrap of nine tenths, the others hanging", size), Unit: "s"}
	for range b.Runs {
		for _, times := range []*figure.Series{&well, &hung} {
			err := b.onSite(ctx, size, func(s *site) error {
				tenth, rest := s.split()
				if times == &hung {
					hangAll(tenth, standin.FreezeAtChange, standin.Mute)
				}
				took, err := s.bootstrap(rest)
				if err == nil {
					s.record(times, took.Seconds())
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("join: %w", err)
			}
		}
	}
	b.add(figure.Ratio(fmt.Sprintf("bootstrap while a tenth of %d nodes hang", size), hung, well).AtMost(mostDelay))
	return nil
}
