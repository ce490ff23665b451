package fleet

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/packed"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op/plan"
)

var (
	_ plan.Nodes    = (*Fleet)(nil)
	_ plan.Programs = (*Fleet)(nil)
)

// sampleSize is that of each program, which cannot be compressed.
const sampleSize = 3 * packed.ChunkSize

// transfers is what the fake hosts keep and were asked. The rig's hostsMu guards it.
type transfers struct {
	// part is what has arrived of any program.
	part    int64
	damaged bool
	offsets []int64
	pulls   []agentapi.Pull
	mirror  func(agentapi.Pull) error
	notes   []string
}

func (a *fakeAgent) Look(ctx context.Context) (*agentapi.Report, error) { return a.Probe(ctx) }

func (a *fakeAgent) Arrived(context.Context) (map[string]int64, error) {
	a.rig.hostsMu.Lock()
	defer a.rig.hostsMu.Unlock()
	arrived := map[string]int64{}
	for _, p := range a.rig.order.Programs {
		arrived[p.Path()] = a.rig.part
	}
	return arrived, nil
}

func (a *fakeAgent) Send(ctx context.Context, p agentapi.Program, offset int64, frames io.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, agentclient.SendTimeout(p.Size))
	defer cancel()
	r := a.rig
	r.hostsMu.Lock()
	r.offsets = append(r.offsets, offset)
	damaged := r.damaged
	r.damaged, r.part = false, 0
	r.hostsMu.Unlock()
	if damaged {
		return errors.New("wrong digest")
	}
	for content := packed.Unpack(frames, p.Size-offset); offset < p.Size; offset += packed.ChunkSize {
		_, err := io.CopyN(io.Discard, content, packed.ChunkSize)
		if err := errors.Join(err, ctx.Err(), sleep(ctx, time.Duration(r.readingTime.Load()))); err != nil {
			return err
		}
	}
	r.keep(p)
	return nil
}

func (a *fakeAgent) Pull(_ context.Context, pull agentapi.Pull) error {
	a.rig.pulls = append(a.rig.pulls, pull)
	err := a.rig.mirror(pull)
	if err == nil {
		a.rig.keep(pull.Programs...)
	}
	return err
}

func (r *rig) keep(programs ...agentapi.Program) {
	r.hostsMu.Lock()
	defer r.hostsMu.Unlock()
	for _, p := range programs {
		r.programs = append(r.programs, service.Program{Name: p.Name, Digest: p.Digest}.Path())
	}
}

// stock puts programs in the controller's cache, and orders them for node a.
func (r *rig) stock(from slipway.Artifacts, names ...string) {
	dir := r.t.TempDir()
	r.options.Artifacts = artifact.NewCache(dir, func(_ context.Context, name service.Secret) ([]byte, error) {
		credential, _ := name.Credential()
		return fmt.Appendf(nil, `{"username": %q, "password": "hunter2"}`, credential), nil
	})
	from.Mirror = "http://127.0.0.1:1"
	r.order = delivery.Order{Cluster: &slipway.Cluster{Artifacts: from}, Address: "a"}
	for _, name := range names {
		header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1, Ehsize: 64}
		copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
		var content bytes.Buffer
		program := release.Program{Name: name, Version: "1.2.3", Arch: "amd64"}
		path := filepath.Join(dir, string(program.Component()), "1.2.3/amd64", name)
		testkit.Must(r.t, binary.Write(&content, binary.LittleEndian, header))
		_, err := io.CopyN(&content, rand.Reader, int64(sampleSize-content.Len()))
		testkit.Must(r.t, errors.Join(err,
			os.MkdirAll(filepath.Dir(path), 0o755),
			os.WriteFile(path, content.Bytes(), 0o755),
			os.WriteFile(path+".sha256", fmt.Appendf(nil, "%x\n", sha256.Sum256(content.Bytes())), 0o644)))
		digest, err := r.Fetch(r.t.Context(), from, program)
		testkit.Must(r.t, err)
		r.order.Programs = append(r.order.Programs, delivery.Pinned{Program: program, Digest: digest})
	}
	r.set("a")
}

func (r *rig) deliver() error {
	return r.Deliver(r.t.Context(), r.order, func(line string) { r.notes = append(r.notes, line) })
}

func TestConcurrentPushesSendOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stock(slipway.Artifacts{}, "etcd", "runc")
		// Slow, but never stalled.
		r.readingTime.Store(int64(stallTimeout / 2))
		var pushers sync.WaitGroup
		for range 3 {
			pushers.Go(func() {
				if err := r.deliver(); err != nil || len(r.Observe()["a"].Report.Programs) != 2 {
					t.Errorf("Deliver gave %v and left %+v", err, r.Observe()["a"].Report)
				}
			})
		}
		pushers.Wait()
		if len(r.offsets) != 2 {
			t.Errorf("sent %d times", len(r.offsets))
		}
		r.wantOpen(2)
		time.Sleep(bulkIdle)
		r.wantOpen(1)
	})
}

func TestStalledPush(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stock(slipway.Artifacts{}, "etcd")
		r.readingTime.Store(int64(time.Hour))
		if err := r.deliver(); !errors.Is(err, errStalled) {
			t.Errorf("Deliver gave %v", err)
		}
		r.wantOpen(1)
		r.want("a", known)
		r.readingTime.Store(0)
		testkit.Must(t, r.deliver())
	})
}

func TestCloseEndsAPush(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stock(slipway.Artifacts{}, "etcd")
		r.readingTime.Store(int64(time.Hour))
		result := make(chan error)
		go func() { result <- r.deliver() }()
		r.wantOpen(2)
		r.Close()
		if err := <-result; err == nil || errors.Is(err, errStalled) {
			t.Errorf("Deliver gave %v", err)
		}
	})
}

func TestAPushGoesOnOrStartsAgain(t *testing.T) {
	for damaged, want := range map[bool][]int64{false: {2 * packed.ChunkSize}, true: {2 * packed.ChunkSize, 0}} {
		withRig(t, func(t *testing.T, r *rig) {
			r.stock(slipway.Artifacts{}, "etcd")
			r.part, r.damaged = 2*packed.ChunkSize+5, damaged
			testkit.Must(t, r.deliver())
			if !slices.Equal(r.offsets, want) || len(r.notes) != len(want) || r.notes[0] != "etcd goes on at 2 of 3 MiB" {
				t.Errorf("sent from %v, and noted %q", r.offsets, r.notes)
			}
		})
	}
}

// startZstd has the shared coders make their channels outside any bubble, which would keep them to itself.
func startZstd(t *testing.T) {
	file := filepath.Join(t.TempDir(), "zeros")
	testkit.Must(t, os.WriteFile(file, make([]byte, 1000), 0o600))
	frames, err := packed.NewCache(t.TempDir()).Open(file, 0, true)
	testkit.Must(t, err)
	_, err = io.ReadAll(packed.Unpack(frames, 1000))
	testkit.Must(t, errors.Join(err, frames.Close()))
}

func TestPushesShareTheLimit(t *testing.T) {
	startZstd(t)
	withRig(t, func(t *testing.T, r *rig) {
		// So many that each gets less than agentclient.SlowestLine.
		r.stock(slipway.Artifacts{}, "etcd", "runc", "kubelet", "ctr", "bridge", "loopback", "portmap", "coredns")
		r.SetPushLimit(1)
		began := time.Now()
		var pushers sync.WaitGroup
		for i := range r.order.Programs {
			order := r.order
			order.Programs = order.Programs[i : i+1]
			pushers.Go(func() {
				if err := r.Deliver(t.Context(), order, nil); err != nil {
					t.Error(err)
				}
			})
		}
		pushers.Wait()
		// The clock is fake.
		if megabits := 8 * sampleSize * 8 / 1e6 / time.Since(began).Seconds(); megabits < 0.98 || megabits > 1.02 {
			t.Errorf("sent %.2f Mbit/s", megabits)
		}
	})
}

func TestANewLimitReachesAPushUnderWay(t *testing.T) {
	startZstd(t)
	withRig(t, func(t *testing.T, r *rig) {
		r.stock(slipway.Artifacts{}, "etcd")
		r.SetPushLimit(1)
		began := time.Now()
		time.AfterFunc(5*time.Second, func() { r.SetPushLimit(0) })
		testkit.Must(t, r.deliver())
		// The clock is fake.
		if took := time.Since(began); took < 5*time.Second || took > 6*time.Second {
			t.Errorf("the push took %s", took)
		}
	})
}

// trickler takes a byte just before it would count as stalled.
type trickler struct{ agent }

func (trickler) Send(_ context.Context, _ agentapi.Program, _ int64, frames io.Reader) error {
	for range 100 {
		if _, err := frames.Read(make([]byte, 1)); err != nil {
			return err
		}
		time.Sleep(stallTimeout - time.Second)
	}
	return nil
}

func TestATricklingPushEnds(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.set("a")
		p := parcel{file: filepath.Join(t.TempDir(), "program"), size: sampleSize}
		testkit.Must(t, os.WriteFile(p.file, make([]byte, p.size), 0o600))
		l, a, err := r.connected("a")
		testkit.Must(t, err)
		if err := l.send(t.Context(), trickler{a}, p, 0); !errors.Is(err, errSlow) {
			t.Errorf("send gave %v", err)
		}
	})
}

func TestWhatTheMirrorFailsIsPushed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stock(slipway.Artifacts{Delivery: slipway.DeliveryPull, Credential: "mirror"}, "bridge", "runc", "loopback")
		r.order.Cluster.HTTPProxy = &slipway.HTTPProxy{URL: "http://127.0.0.1:2", Credential: "proxy", NoProxy: []string{".corp.example"}}
		r.mirror = func(p agentapi.Pull) error {
			if p.Login.Username != "mirror" || p.ProxyLogin.Username != "proxy" || !strings.HasSuffix(p.NoProxy, ",.corp.example") {
				t.Errorf("asked for %+v", p)
			}
			if p.Folder == "" {
				return errors.New("wrong digest")
			}
			return nil
		}
		testkit.WantError(t, r.deliver(), "a could not pull runc, so the controller will send it: wrong digest")
		_, err := r.Node("a").Probe(t.Context())
		testkit.Must(t, errors.Join(err, r.deliver()))
		want := []string{"the controller sends runc in the mirror's place: wrong digest"}
		if len(r.pulls) != 2 || len(r.offsets) != 1 || len(r.Observe()["a"].Report.Programs) != 3 || !slices.Equal(r.notes, want) {
			t.Errorf("%d pulls and %d pushes, with the notes %q", len(r.pulls), len(r.offsets), r.notes)
		}
	})
}

func TestANodeRestsFromASilentMirror(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stock(slipway.Artifacts{Delivery: slipway.DeliveryPull}, "etcd", "runc", "kubelet")
		r.mirror = func(agentapi.Pull) error {
			time.Sleep(slowFailure)
			return errors.New("timed out")
		}
		all := r.order.Programs
		for i, wantPulls := range []int{1, 1, 2} {
			r.order.Programs = all[i : i+1]
			if wantPulls > len(r.pulls) {
				testkit.WantError(t, r.deliver(), "timed out")
			}
			testkit.Must(t, r.deliver())
			if len(r.pulls) != wantPulls || len(r.notes) != i+1 {
				t.Errorf("delivery %d: %d pulls, and the notes %q", i, len(r.pulls), r.notes)
			}
			time.Sleep(mirrorRest / 2)
		}
	})
}

func TestALateRetryIsStillPushed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stock(slipway.Artifacts{Delivery: slipway.DeliveryPull}, "etcd")
		r.mirror = func(agentapi.Pull) error { return errors.New("not found") }
		testkit.WantError(t, r.deliver(), "the controller will send it")
		time.Sleep(2 * mirrorRest)
		testkit.Must(t, r.deliver())
	})
}

func TestTheFleetRestsFromASilentMirror(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stock(slipway.Artifacts{Delivery: slipway.DeliveryPull}, "etcd", "runc", "kubelet", "coredns")
		nodes := strings.Fields("a b c d e f g h spared trial")
		r.set(nodes...)
		r.mirror = func(agentapi.Pull) error {
			time.Sleep(slowFailure)
			return errors.New("timed out")
		}
		for _, r.order.Address = range nodes[:outageWitnesses] {
			testkit.WantError(t, r.deliver(), "timed out")
		}
		all := r.order.Programs
		r.order.Address, r.order.Programs = "spared", all[:1]
		testkit.Must(t, r.deliver())
		if want := []string{"the controller sends etcd in the mirror's place: it failed 8 nodes in a row: timed out"}; !slices.Equal(r.notes, want) {
			t.Errorf("noted %q", r.notes)
		}

		time.Sleep(outageTrial)
		r.mirror = func(agentapi.Pull) error {
			if trial := len(r.pulls) == outageWitnesses+1; trial != (r.mirrorFailures.bars(r.order.Cluster.Artifacts, "spared", "any") != nil) {
				t.Errorf("pull %d: others are to be barred during the trial, and only then", len(r.pulls))
			}
			return nil
		}
		r.order.Address, r.order.Programs = "trial", all[1:]
		testkit.Must(t, r.deliver())
		if len(r.pulls) != outageWitnesses+3 || len(r.offsets) != 1 {
			t.Errorf("%d pulls and %d pushes", len(r.pulls), len(r.offsets))
		}
	})
}

func TestADeposedLeaderDoesNotFallBack(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stock(slipway.Artifacts{Delivery: slipway.DeliveryPull}, "etcd")
		r.mirror = func(agentapi.Pull) error { return agentclient.ErrSuperseded }
		// Had the first try counted against the mirror, the second would push.
		for range 2 {
			if err := r.deliver(); !errors.Is(err, agentclient.ErrSuperseded) || len(r.offsets) > 0 {
				t.Errorf("Deliver gave %v after %d pushes", err, len(r.offsets))
			}
		}
	})
}
