package sim

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	standardSeeds = 200
	tailLength    = 60
)

var (
	seedFlag  = flag.Uint64("seed", 0, "replay this seed, and print its whole trace")
	forFlag   = flag.Duration("for", 0, "run fresh seeds on one core for this long")
	fromFlag  = flag.Uint64("from", 0, "with -for, the first seed (default: a random one)")
	themeFlag = flag.String("theme", "", "with -for, run only the seeds of this theme")
	keepFlag  = flag.Bool("keep-going", false, "with -for, print one line for each failure and go on")
)

func TestMain(m *testing.M) {
	// A run keeps little and discards much.
	debug.SetGCPercent(1000)
	m.Run()
}

func report(seed uint64, result Result, lines int) string {
	var text strings.Builder
	for _, event := range result.Trace[max(len(result.Trace)-lines, 0):] {
		fmt.Fprintln(&text, event)
	}
	return fmt.Sprintf("seed %d breaks %s\nreplay: go test ./mtest/sim -seed %d\n%s", seed, result.Failure, seed, text.String())
}

func TestSeeds(t *testing.T) {
	switch {
	case *seedFlag != 0:
		replay(t, *seedFlag)
	case *forFlag != 0:
		explore(t)
	default:
		runStandardSeeds(t)
	}
}

func replay(t *testing.T, seed uint64) {
	result := Run(seed)
	for _, event := range result.Trace {
		fmt.Println(event)
	}
	if result.Failure != "" {
		t.Fatal(report(seed, result, 0))
	}
}

func explore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	first := *fromFlag
	if first == 0 {
		first = 1 + rand.Uint64N(1<<40)
	}
	count, passes, began := 0, 0, time.Now()
	for seed := first; time.Since(began) < *forFlag; seed++ {
		if *themeFlag != "" && Theme(seed) != *themeFlag {
			continue
		}
		result := Run(seed)
		count, passes = count+1, passes+result.Passes
		switch {
		case result.Failure == "":
		case *keepFlag:
			t.Errorf("seed %d breaks %s", seed, result.Failure)
		default:
			t.Fatalf("after %d seeds, %s", count, report(seed, result, tailLength))
		}
	}
	if count == 0 {
		t.Fatalf("no seed has the theme %q", *themeFlag)
	}
	took := time.Since(began)
	fmt.Printf("%d seeds from %d on, with %d passes, in %s (%.1f seeds a second)\n", count, first, passes, took.Round(time.Second), float64(count)/took.Seconds())
}

func runStandardSeeds(t *testing.T) {
	var (
		last    atomic.Uint64
		workers sync.WaitGroup
		mu      sync.Mutex
		seen    = map[string]int{}
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := last.Add(1); seed <= standardSeeds && !t.Failed(); seed = last.Add(1) {
				result := Run(seed)
				if result.Failure != "" {
					t.Error(report(seed, result, tailLength))
				}
				mu.Lock()
				for name, count := range result.Seen {
					seen[name] += count
				}
				mu.Unlock()
			}
		})
	}
	if workers.Wait(); t.Failed() {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%6d %s", seen[name], name)
	}
	checkCoverage(t, seen)
}

func TestSameSeedGivesSameTrace(t *testing.T) {
	if *seedFlag != 0 || *forFlag != 0 {
		t.Skip("other seeds were asked for")
	}
	for seed := uint64(1); seed <= uint64(len(themes)); seed++ {
		first, second := Run(seed).Trace, Run(seed).Trace
		if !slices.Equal(first, second) {
			t.Errorf("seed %d gave two traces, of %d and %d lines", seed, len(first), len(second))
		}
	}
}
