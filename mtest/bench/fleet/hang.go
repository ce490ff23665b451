package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/mtest/bench/figure"
	"github.com/slipway-k8s/slipway/mtest/bench/standin"
)

const (
	hangOneIn = 10
	// mostDelay is how many times longer the rest may take.
	mostDelay = 1.2
)

// inTenth picks every tenth node, beginning with the first worker, which a rollout tries alone.
func inTenth(i int) bool { return i%hangOneIn == 1 }

func sizeOfRest(size int) (rest int) {
	for i := range size {
		if !inTenth(i) {
			rest++
		}
	}
	return rest
}

func (s *site) split() (tenth, rest []*standin.Node) {
	for i, n := range s.Nodes {
		if inTenth(i) {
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

// trial times work on the rest of a new site, while some nodes hang, or none. Its clock stops with the last
// of the rest, since a cluster with hanging nodes does not converge.
type trial func(s *site, hanging, rest []*standin.Node) (time.Duration, error)

// compareHanging builds a new cluster for each side of each run. The baseline has only as many nodes as
// stay well on the other side. All nodes share the cores, so more would slow it and flatter the ratio.
func (b *bench) compareHanging(ctx context.Context, work string, size int, try trial) error {
	wellSize := sizeOfRest(size)
	well := figure.Series{Name: fmt.Sprintf("%d nodes, %s with none hanging", wellSize, work), Unit: "s"}
	hung := figure.Series{Name: fmt.Sprintf("%d nodes, %s beside %d that hang", wellSize, work, size-wellSize), Unit: "s"}
	measure := func(s *site, times *figure.Series, hanging, rest []*standin.Node) error {
		took, err := try(s, hanging, rest)
		if err != nil {
			return fmt.Errorf("%s: %w", times.Name, err)
		}
		s.record(times, took.Seconds())
		return nil
	}
	for range b.Runs {
		err := b.onSite(ctx, work+"-well", wellSize, func(s *site) error { return measure(s, &well, nil, s.Nodes) })
		if err == nil {
			err = b.onSite(ctx, work+"-hung", size, func(s *site) error {
				tenth, rest := s.split()
				return measure(s, &hung, tenth, rest)
			})
		}
		if err != nil {
			return err
		}
	}
	b.add(figure.Ratio(fmt.Sprintf("%s while a tenth of %d nodes hang", work, size), hung, well).AtMost(mostDelay))
	return nil
}

// rollOutPast stops the nodes just before the edit, so the controller still takes half of them to be connected.
func (s *site) rollOutPast(hanging, rest []*standin.Node) (time.Duration, error) {
	if _, err := s.bootstrap(s.wholeCluster()); err != nil {
		return 0, fmt.Errorf("bootstrap: %w", err)
	}
	hangAll(hanging, standin.Freeze, standin.Mute)
	took, err := s.rollOut("hang", goal{nodes: rest})
	if err == nil {
		err = checkHung(hanging, s.moved(), "was updated")
	}
	if err != nil {
		return 0, err
	}
	for _, n := range hanging {
		n.Recover()
	}
	if err = s.awaitNodes(hanging, s.moved()); err == nil {
		err = s.awaitConverged(time.Time{})
	}
	if err != nil {
		return 0, fmt.Errorf("let the cluster catch up: %w", err)
	}
	return took, nil
}

func (s *site) bootstrapPast(hanging, rest []*standin.Node) (time.Duration, error) {
	hangAll(hanging, standin.FreezeAtChange, standin.Mute)
	took, err := s.bootstrap(goal{nodes: rest})
	if err != nil {
		return 0, err
	}
	return took, checkHung(hanging, runsAnyWorkerService, "runs a worker's service")
}

func runsAnyWorkerService(n *standin.Node) bool {
	return slices.ContainsFunc(workerServices, func(name service.Name) bool { return n.Runs(name) })
}

// checkHung fails if the work has reached one of the nodes.
func checkHung(nodes []*standin.Node, reached func(*standin.Node) bool, sign string) error {
	if i := slices.IndexFunc(nodes, reached); i >= 0 {
		return fmt.Errorf("%s %s, though it should have hung", nodes[i].Name, sign)
	}
	return nil
}
