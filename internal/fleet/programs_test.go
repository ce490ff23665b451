package fleet

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/op/plan"
)

var (
	_ plan.Nodes    = (*Fleet)(nil)
	_ plan.Programs = (*Fleet)(nil)
)

// pusher puts a program in an artifact folder, and returns a function that pushes it to node a.
func (r *rig) pusher() func() error {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1, Ehsize: 64}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	var content bytes.Buffer
	from, program := slipway.Artifacts{Directory: r.t.TempDir()}, release.Program{Name: "etcd", Version: "3.7.4", Arch: "amd64"}
	path := filepath.Join(from.Directory, "etcd/3.7.4/amd64/etcd")
	err := errors.Join(
		binary.Write(&content, binary.LittleEndian, header),
		os.MkdirAll(filepath.Dir(path), 0o755),
		os.WriteFile(path, content.Bytes(), 0o755),
		os.WriteFile(path+".sha256", fmt.Appendf(nil, "%x\n", sha256.Sum256(content.Bytes())), 0o644))
	digest, fetchErr := r.Fetch(r.t.Context(), from, program)
	if err := errors.Join(err, fetchErr); err != nil {
		r.t.Fatal(err)
	}
	return func() error { return r.Push(r.t.Context(), from, program, digest, "a") }
}

func TestConcurrentPushesSendOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.set("a")
		push := r.pusher()
		// Slow, but never stalled.
		r.readingTime.Store(int64(stallTimeout / 2))
		var pushers sync.WaitGroup
		for range 3 {
			pushers.Go(func() {
				if err := push(); err != nil || len(r.Observe()["a"].Report.Programs) != 1 {
					t.Errorf("Push gave %v and left %+v", err, r.Observe()["a"].Report)
				}
			})
		}
		pushers.Wait()
		if n := r.pushes.Load(); n != 1 {
			t.Errorf("sent %d times", n)
		}
		r.wantOpen(2)
		time.Sleep(bulkIdle)
		r.wantOpen(1)
	})
}

func TestStalledPush(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.set("a")
		push := r.pusher()
		r.readingTime.Store(int64(time.Hour))
		if err := push(); !errors.Is(err, errStalled) {
			t.Errorf("Push gave %v", err)
		}
		r.wantOpen(1)
		r.want("a", known)
		r.readingTime.Store(0)
		if err := push(); err != nil {
			t.Error(err)
		}
	})
}

func TestCloseEndsAPush(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.set("a")
		push := r.pusher()
		r.readingTime.Store(int64(time.Hour))
		result := make(chan error)
		go func() { result <- push() }()
		r.wantOpen(2)
		r.Close()
		if err := <-result; err == nil || errors.Is(err, errStalled) {
			t.Errorf("Push gave %v", err)
		}
	})
}
