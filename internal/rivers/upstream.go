package rivers

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/wait"
)

// state is what is known of an upstream. New connections prefer the lowest.
type state int

const (
	ready    state = iota
	notReady       // unchecked, refuses connections, or answers with anything but 200
	silent         // does not answer at all
)

// silentChecks is how many checks in a row a host must miss to count as dead.
const silentChecks = 2

// upstream's mutable fields are guarded by Proxy.mu.
type upstream struct {
	address string
	wake    chan struct{}

	listed    bool
	state     state
	downSince time.Time // of the first in a row of failed checks
	missed    int       // checks in a row without an answer
	sessions  map[*session]struct{}
}

func newUpstream(address string) *upstream {
	return &upstream{address: address, wake: make(chan struct{}, 1), state: notReady, sessions: map[*session]struct{}{}}
}

// recheck asks for a check as soon as the rate limit allows.
func (u *upstream) recheck() {
	wait.Wake(u.wake)
}

// candidates returns the listed upstreams, best first and at random among equals.
func (p *Proxy) candidates() []*upstream {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := make([]*upstream, 0, len(p.upstreams))
	for _, u := range p.upstreams {
		if u.listed {
			list = append(list, u)
		}
	}
	rand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	slices.SortStableFunc(list, func(a, b *upstream) int { return int(a.state - b.state) })
	return list
}

func (p *Proxy) attach(u *upstream, s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	u.sessions[s] = struct{}{}
}

func (p *Proxy) detach(u *upstream, s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(u.sessions, s)
}

// dialFailed spares later connections the same wait while the check runs.
func (p *Proxy) dialFailed(u *upstream, err error) {
	p.opts.Log.Debug("cannot connect", "upstream", u.address, "error", err)
	p.mu.Lock()
	defer p.mu.Unlock()
	u.state = max(u.state, classify(err))
	p.noteReadiness()
	u.recheck()
}

func (p *Proxy) noteReadiness() {
	for _, u := range p.upstreams {
		if u.listed && u.state == ready {
			if p.readySince.IsZero() {
				p.readySince = time.Now()
			}
			return
		}
	}
	p.readySince = time.Time{}
}

// watch checks u for as long as it is listed or has connections.
func (p *Proxy) watch(u *upstream) {
	c := checker{address: u.address, log: p.opts.Log}
	defer c.close()
	for {
		config, wanted := p.configFor(u)
		if !wanted {
			return
		}
		found, reason := c.check(p.ctx, config, p.timing.checkTimeout)
		if p.ctx.Err() != nil {
			return
		}
		next := time.After(p.record(u, found, reason))
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(p.timing.minCheckGap):
		}
		select {
		case <-p.ctx.Done():
			return
		case <-next:
		case <-u.wake:
		}
	}
}

// configFor returns the Config to check u with, or forgets u if it is of no more use.
func (p *Proxy) configFor(u *upstream) (Config, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !u.listed && len(u.sessions) == 0 {
		delete(p.upstreams, u.address)
		return Config{}, false
	}
	return p.config, true
}

// record acts on the result of a check and returns the time until the next.
func (p *Proxy) record(u *upstream, found state, reason error) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	was := u.state
	u.state = found
	p.noteReadiness()
	if found == ready {
		if was != ready {
			p.opts.Log.Info("upstream is ready", "upstream", u.address)
		}
		u.downSince, u.missed = time.Time{}, 0
		return p.checkInterval()
	}

	if u.downSince.IsZero() || was != found {
		p.opts.Log.Warn("upstream is not ready", "upstream", u.address, "reason", reason)
	}
	if u.downSince.IsZero() {
		u.downSince = time.Now()
	}
	if u.missed++; found != silent {
		u.missed = 0
	}
	down := time.Since(u.downSince)
	// The gap grows with the outage: the minimum for 6 s, and 1 s after 30 s.
	delay := min(down/30, p.checkInterval())
	if len(u.sessions) == 0 || p.readySince.IsZero() {
		return delay
	}
	// The grace runs only while there is somewhere else to go. Otherwise the
	// first upstream to recover from a common outage would cut off all others.
	left := p.timing.grace - min(down, time.Since(p.readySince))
	if left > 0 && u.missed < silentChecks {
		return min(delay, left)
	}
	p.opts.Log.Warn("closing connections", "upstream", u.address, "count", len(u.sessions), "reason", reason)
	for s := range u.sessions {
		s.close()
	}
	clear(u.sessions)
	return delay
}
