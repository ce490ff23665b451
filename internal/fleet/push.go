package fleet

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/packed"
)

const (
	// stallTimeout is how long a transfer may make no progress.
	stallTimeout = 30 * time.Second
	// finishTimeout is how long a node has to write a program to its disk once it has been sent.
	finishTimeout = 2 * time.Minute
	// A transfer may take slowStart, and a second for every agentclient.SlowestLine bytes, beside its waits for the limit.
	slowStart = time.Minute
	// maxPushes also bounds those that stand in for a mirror, of which the plan knows nothing.
	maxPushes = 64
	// A limited transfer takes a hundredth of a second's allowance at a time, within these bounds.
	leastShare, largestShare = 16 << 10, 128 << 10
)

var (
	errStalled = fmt.Errorf("the transfer made no progress for %s: check the network and the machine's disk", stallTimeout)
	errSlow    = fmt.Errorf("the transfer was slower than %d KiB/s: check the network and the machine's disk", agentclient.SlowestLine>>10)
)

// uplink is what all pushes share.
type uplink struct {
	// places is a lock that many may hold.
	places  lock
	limiter *rate.Limiter
}

func newUplink() uplink {
	return uplink{places: make(lock, maxPushes), limiter: rate.NewLimiter(rate.Inf, largestShare)}
}

// SetPushLimit caps the megabits a second of all pushes together, those under way included. Zero lifts the cap.
func (f *Fleet) SetPushLimit(megabits int) {
	limit := rate.Inf
	if megabits > 0 {
		limit = rate.Limit(megabits) * 1e6 / 8
	}
	f.uplink.limiter.SetLimit(limit)
}

// push sends programs over the node's second connection.
func (l *link) push(ctx context.Context, parcels []parcel, note func(string)) error {
	up := l.fleet.uplink
	if err := up.places.take(ctx); err != nil {
		return err
	}
	defer up.places.give()
	a, err := l.bulk.borrow(ctx, func() (agent, error) { return l.fleet.connect(ctx, l.dialer, l.target, nil) })
	if err != nil {
		return fmt.Errorf("connect to %s for a transfer: %w", l.target.Address, err)
	}
	defer l.bulk.giveBack()

	arrived, err := a.Arrived(ctx)
	if err != nil {
		return err
	}
	for _, p := range parcels {
		offset := min(max(arrived[p.Path()], 0), p.size) / packed.ChunkSize * packed.ChunkSize
		if offset > 0 {
			note(fmt.Sprintf("%s goes on at %d of %d MiB", p.Name, offset>>20, p.size>>20))
		}
		err := l.send(ctx, a, p, offset)
		if err != nil && offset > 0 {
			if left, lookErr := a.Arrived(ctx); lookErr == nil && left[p.Path()] == 0 {
				note(fmt.Sprintf("%s starts again: %v", p.Name, err))
				err = l.send(ctx, a, p, 0)
			}
		}
		if err != nil {
			return fmt.Errorf("send %s to %s: %w", p.Program, l.target.Address, err)
		}
	}
	return nil
}

func (l *link) send(ctx context.Context, a agent, p parcel, offset int64) error {
	limiter := l.fleet.uplink.limiter
	frames, err := l.fleet.options.Artifacts.Packed.Open(p.file, offset, limiter.Limit() != rate.Inf)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	content := &paced{ctx: ctx, cancel: cancel, frames: frames, limiter: limiter}
	content.deadline = time.Now().Add(slowStart + time.Duration(p.size/agentclient.SlowestLine)*time.Second)
	content.watchdog = time.AfterFunc(stallTimeout, func() {
		cancel(errStalled)
		// The next try gets a new connection.
		_ = a.Close()
	})
	err = a.Send(ctx, p.forAgent(), offset, content)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(nil)
	content.close()
	return err
}

// paced keeps to the uplink's limit, and puts off a watchdog for as long as it is read.
type paced struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	limiter  *rate.Limiter
	watchdog *time.Timer

	// mu is needed because a read may outlast the call that was given the reader.
	mu       sync.Mutex
	frames   io.ReadCloser
	deadline time.Time
}

func (p *paced) Read(buffer []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().After(p.deadline) {
		p.cancel(errSlow)
	}
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	// Time spent here is not the node's fault.
	p.watchdog.Stop()
	share := int(min(max(p.limiter.Limit()/100, leastShare), largestShare))
	n, err := p.frames.Read(buffer[:min(len(buffer), share)])
	if err != nil {
		p.watchdog.Reset(finishTimeout)
		return n, err
	}
	defer p.watchdog.Reset(stallTimeout)
	began := time.Now()
	err = p.limiter.WaitN(p.ctx, n)
	p.deadline = p.deadline.Add(time.Since(began))
	return n, err
}

// close needs the context to have ended.
func (p *paced) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchdog.Stop()
	_ = p.frames.Close()
}
