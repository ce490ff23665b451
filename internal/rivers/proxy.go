package rivers

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Options holds the settings that last as long as a Proxy.
type Options struct {
	// CheckInterval, if not zero, overrides the Config's.
	CheckInterval time.Duration
	// DialTimeout is how long an upstream may take before the next is tried.
	DialTimeout time.Duration
	// KeepAlive is the period of TCP keep-alives towards upstreams.
	KeepAlive time.Duration
	// ShutdownTimeout is how long Serve waits for open connections. Zero means no limit.
	ShutdownTimeout time.Duration
	Log             *slog.Logger
}

// timing holds the periods that only tests change.
type timing struct {
	// checkTimeout exceeds the 2 s for which an API server waits for a stuck
	// etcd, so that such a server counts as not ready rather than dead.
	checkTimeout time.Duration
	minCheckGap  time.Duration
	grace        time.Duration
}

// Proxy forwards connections to upstreams. Its methods may be called concurrently.
type Proxy struct {
	opts   Options
	timing timing
	// ctx ends the checks, the dials and the connections.
	ctx      context.Context
	cancel   context.CancelFunc
	watchers sync.WaitGroup

	mu        sync.Mutex
	config    Config
	upstreams map[string]*upstream
	// readySince is when the present spell with a ready upstream began, or zero.
	readySince time.Time
	// held is closed when the present Hold ends, and nil without one.
	held chan struct{}
}

// New returns a Proxy without upstreams. Call Configure and then Serve.
func New(opts Options) *Proxy {
	ctx, cancel := context.WithCancel(context.Background())
	return &Proxy{
		opts:      opts,
		timing:    timing{checkTimeout: max(3*time.Second, opts.DialTimeout), minCheckGap: 200 * time.Millisecond, grace: 10 * time.Second},
		ctx:       ctx,
		cancel:    cancel,
		upstreams: map[string]*upstream{},
	}
}

// Configure puts a valid Config to use. An upstream that it no longer lists
// gets no new connections and keeps those it has.
func (p *Proxy) Configure(config Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	p.config = config
	for _, u := range p.upstreams {
		u.listed = false
		u.recheck()
	}
	for _, address := range config.Upstreams {
		if p.upstreams[address] == nil {
			u := newUpstream(address)
			p.upstreams[address] = u
			p.watchers.Go(func() { p.watch(u) })
		}
		p.upstreams[address].listed = true
	}
	p.noteReadiness()
}

func (p *Proxy) checkInterval() time.Duration {
	return cmp.Or(p.opts.CheckInterval, time.Duration(p.config.CheckIntervalSeconds)*time.Second, defaultCheckInterval)
}

// Serve forwards what listener accepts until ctx ends. It then closes listener,
// waits up to the shutdown time-out for open connections, and closes the rest.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var clients sync.WaitGroup
	var pause time.Duration
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			// Running out of descriptors or memory passes.
			pause = min(max(2*pause, 5*time.Millisecond), 500*time.Millisecond)
			p.opts.Log.Warn("cannot accept a connection", "error", err)
			time.Sleep(pause)
			continue
		}
		pause = 0
		clients.Go(func() { p.forward(conn.(*net.TCPConn), &clients) })
	}
	if p.opts.ShutdownTimeout > 0 {
		defer time.AfterFunc(p.opts.ShutdownTimeout, p.cancel).Stop()
	}
	clients.Wait()
	p.mu.Lock() // Configure must not add a watcher during the Wait below.
	p.cancel()
	p.mu.Unlock()
	p.watchers.Wait()
}

// forward leaves the copying to new goroutines in clients, since dialling has grown the stack of this one.
func (p *Proxy) forward(client *net.TCPConn, clients *sync.WaitGroup) {
	candidates := p.candidates()
	for i, u := range candidates {
		dialer := net.Dialer{Timeout: p.opts.DialTimeout, KeepAlive: p.opts.KeepAlive}
		if i == len(candidates)-1 {
			// With nothing else to try, outlast a lost SYN.
			dialer.Timeout = p.timing.checkTimeout
		}
		server, err := dialer.DialContext(p.ctx, "tcp", u.address)
		if err != nil {
			p.dialFailed(u, err)
			continue
		}
		s := &session{client: client, server: server.(*net.TCPConn)}
		p.attach(u, s)
		stop := context.AfterFunc(p.ctx, s.close)
		end := func(to *net.TCPConn, err error) {
			if s.finish(to, err) {
				stop()
				p.detach(u, s)
			}
		}
		clients.Go(func() {
			err := s.send(p.awaitRelease)
			s.clientLeft.Store(err == nil)
			end(s.server, err)
		})
		clients.Go(func() {
			err := transfer(s.client, s.server)
			if !s.clientLeft.Load() {
				u.recheck()
			}
			end(s.client, err)
		})
		return
	}
	_ = client.Close()
}

// drainTimeout is how long one direction may go on after the other has broken.
const drainTimeout = 2 * time.Second

// session is a client's connection joined to an upstream's.
type session struct {
	client, server *net.TCPConn
	// clientLeft means that the client has ended its direction in good order, and halfEnded that either has ended.
	clientLeft, halfEnded atomic.Bool

	// mu orders the two uses of the client's deadline: an interrupt, and the end of a broken session.
	mu       sync.Mutex
	draining bool
}

// finish passes on the end of one direction. After the second it closes the session, and reports true.
func (s *session) finish(to *net.TCPConn, err error) bool {
	if s.halfEnded.Swap(true) {
		s.close()
		return true
	}
	_ = to.CloseWrite()
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.draining = true
		// A last answer may still be on its way back.
		deadline := time.Now().Add(drainTimeout)
		_ = s.client.SetDeadline(deadline)
		_ = s.server.SetDeadline(deadline)
	}
	return false
}

func (s *session) close() {
	_ = s.client.Close()
	_ = s.server.Close()
}
