package rivers

import (
	"errors"
	"os"
	"time"
)

// Hold keeps what clients send from the upstreams until Release, or for limit at most. Nothing is lost,
// and answers still pass. It bridges a change of etcd's leader, during which etcd drops writes.
func (p *Proxy) Hold(limit time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held != nil {
		return
	}
	held := make(chan struct{})
	p.held = held
	time.AfterFunc(limit, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.held == held {
			p.release()
		}
	})
	for _, u := range p.upstreams {
		for s := range u.sessions {
			s.interrupt()
		}
	}
}

// Release ends a Hold, if there is one.
func (p *Proxy) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held != nil {
		p.release()
	}
}

func (p *Proxy) release() {
	close(p.held)
	p.held = nil
}

func (p *Proxy) awaitRelease() {
	p.mu.Lock()
	held := p.held
	p.mu.Unlock()
	if held != nil {
		select {
		case <-held:
		case <-p.ctx.Done(): // The sessions are being closed.
		}
	}
}

// send copies from the client to the upstream, and calls awaitRelease before it starts and after each interrupt.
func (s *session) send(awaitRelease func()) error {
	for {
		awaitRelease()
		err := transfer(s.server, s.client)
		if !errors.Is(err, os.ErrDeadlineExceeded) || !s.resume() {
			return err
		}
	}
}

// interrupt stops send at its next read. What a read that has begun brings is still written.
func (s *session) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.draining {
		_ = s.client.SetReadDeadline(time.Unix(1, 0))
	}
}

// resume undoes an interrupt, and reports false if the deadline was that of a broken session instead.
func (s *session) resume() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.draining && s.client.SetReadDeadline(time.Time{}) == nil
}
