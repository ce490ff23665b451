package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/wait"
)

// stamp keeps apart the files that the same work leaves at different times.
func stamp() string { return time.Now().Format("150405.000") }

// profile saves the daemon's CPU profile until stop is called, and then its heap. The CPU profile
// comes in pieces, since its length is fixed beforehand; `go tool pprof` adds them up.
func (s *site) profile(work string) (stop func()) {
	if s.Profiles == "" {
		return func() {}
	}
	save := func(kind, path string) error {
		content, err := s.get("http://" + pprofAddress + "/debug/pprof/" + path)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("fleet-%d-%s-%s-%s.pprof", len(s.Nodes), work, kind, stamp())
		return os.WriteFile(filepath.Join(s.Profiles, name), content, 0o644)
	}
	ctx, cancel := context.WithCancel(s.ctx)
	var saving sync.WaitGroup
	saving.Go(func() {
		for ctx.Err() == nil {
			if save("cpu", "profile?seconds=3") != nil {
				_ = wait.Sleep(ctx, pollPause) // The daemon may be restarting.
			}
		}
	})
	return func() {
		cancel()
		saving.Wait()
		if err := save("heap", "heap"); err != nil && s.ctx.Err() == nil {
			s.Logf("no heap profile of %s: %v", work, err)
		}
	}
}

func (s *site) keepLogs(nodes int, purpose string) error {
	if s.Profiles == "" {
		return nil
	}
	prefix := fmt.Sprintf("fleet-%d-%s-%s-", nodes, purpose, stamp())
	logs, err := filepath.Glob(s.at("*.log"))
	for _, path := range logs {
		content, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(s.Profiles, prefix+filepath.Base(path)), content, 0o644))
	}
	return err
}
