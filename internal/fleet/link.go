package fleet

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	firstPause, longestPause = 250 * time.Millisecond, 5 * time.Second
	// Refused logins are repeated slowly, since sshd and fail2ban shut out those who insist.
	firstRefusedPause, longestRefusedPause = 2 * time.Second, 30 * time.Second

	probeTimeout = 20 * time.Second
	pingPatience = time.Second
)

// The texts of observed.Node.Unknown that are no error's.
const (
	textConnecting   = "connecting over SSH"
	textReconnecting = "the connection was lost; connecting again"
	textSlow         = "the machine is slow to answer; waiting for it"
	textOverdue      = "the machine did not answer in time: check that it is on, reachable and not overloaded"
	textForeign      = "the machine belongs to another cluster, and is left alone: use that cluster's state folder or store, or run `ckecli reset` on the machine from there"
)

// A link keeps one node connected, until its user or the settings change.
type link struct {
	fleet  *Fleet
	dialer *ssh.Dialer
	target ssh.Target
	ctx    context.Context
	cancel func()
	// kick tells run that somebody waits on asked.
	kick chan struct{}
	bulk bulk
	// missedPings counts those since the last that was answered in time.
	missedPings atomic.Int32

	// The fleet's mutex guards the rest.
	agent agent
	// state lacks the Report. If it has no Unknown, agent is set.
	state observed.Node
	// asked holds the channels to close at the next fresh outcome.
	asked []chan struct{}
}

// startLink needs the fleet's mutex held.
func (f *Fleet) startLink(target ssh.Target) *link {
	l := &link{fleet: f, dialer: f.dialer, target: target, kick: make(chan struct{}, 1), bulk: newBulk()}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.setState(observed.Node{Connecting: true, Unknown: textConnecting})
	f.workers.Go(l.run)
	return l
}

// stop needs the fleet's mutex held.
func (l *link) stop() {
	l.cancel()
	l.fleet.mirrorFailures.forget(l.target.Address)
	l.setState(observed.Node{Unknown: "no longer a node"})
}

func (l *link) run() {
	defer l.bulk.close()
	var failures, refusals int
	// justDropped means that no connection has lasted since one was lost.
	var justDropped bool
	for l.ctx.Err() == nil {
		a, err := l.dial(failures+refusals > 0)
		if err == nil {
			began := time.Now()
			err = l.serve(a)
			// If the next one breaks as soon, the redial counts as failed, so an agent that keeps dying shows and backs off.
			if !justDropped || time.Since(began) > longestPause {
				failures, refusals, justDropped = 0, 0, true
				continue
			}
		} else {
			justDropped = false
		}

		l.fleet.notice(err)
		state, refused := describe(err)
		l.publish(nil, state, true)
		if refused {
			l.pause(firstRefusedPause, longestRefusedPause, refusals)
			refusals++
		} else {
			l.pause(firstPause, longestPause, failures)
			failures++
		}
	}
}

// describe says what a failed dial means, and whether the host turned us down after a login attempt.
func describe(err error) (state observed.Node, refused bool) {
	if errors.Is(err, ssh.ErrForeign) || errors.Is(err, agentclient.ErrForeign) {
		return observed.Node{Unknown: textForeign, Foreign: true, Taken: true}, true
	}
	state = observed.Node{Unknown: err.Error(), Foreign: errors.Is(err, ssh.ErrHostKeyChanged), NoAgent: errors.As(err, new(noAgentError))}
	return state, errors.Is(err, ssh.ErrRefused) || errors.Is(err, ssh.ErrBastionRefused) || errors.Is(err, agentclient.ErrSuperseded)
}

func (l *link) dial(retry bool) (agent, error) {
	gate := l.fleet.firstTries
	if retry {
		gate = l.fleet.retries
	}
	leave, err := gate.Enter(l.ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	return l.fleet.connect(l.ctx, l.dialer, l.target, l.fleet.options.Wake)
}

// serve offers a connection until it breaks, and returns why it did.
func (l *link) serve(a agent) error {
	l.publish(a, observed.Node{}, true)
	err := l.watch(a)
	l.fleet.notice(err)
	l.publish(nil, observed.Node{Connecting: true, Unknown: textReconnecting}, false)
	_ = a.Close()
	return err
}

func (l *link) watch(a agent) error {
	for {
		select {
		case <-l.ctx.Done():
			return l.ctx.Err()
		case <-a.Done():
			return a.Err()
		case <-l.kick:
			if err := l.probe(a); err != nil {
				return err
			}
		}
	}
}

// probe answers those who asked before it began. If it fails, the redial answers them.
func (l *link) probe(a agent) error {
	f := l.fleet
	f.mu.Lock()
	waiting := len(l.asked)
	f.mu.Unlock()
	if waiting == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(l.ctx, probeTimeout)
	defer cancel()
	if _, err := a.Probe(ctx); err != nil {
		return err
	}
	l.update(func() {
		l.setState(observed.Node{})
		l.answer(waiting)
	})
	return nil
}

// pause waits out a back-off that has doubled so many times, unless somebody asks for a try now.
func (l *link) pause(first, longest time.Duration, doublings int) {
	delay := min(first<<min(doublings, 10), longest)
	// Nodes that failed together should not all come back in the same instant.
	timer := time.NewTimer(delay - rand.N(delay/8))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-l.kick:
	case <-l.ctx.Done():
	}
}

// publish sets the connection and the state. An outcome answers all who asked.
func (l *link) publish(a agent, state observed.Node, outcome bool) {
	l.update(func() {
		l.agent = a
		l.setState(state)
		if outcome {
			l.answer(len(l.asked))
		}
	})
}

// overdue makes a connected node unknown, unless it has answered.
func (l *link) overdue(answered <-chan struct{}) {
	l.update(func() {
		select {
		case <-answered:
		default:
			if l.agent != nil {
				l.setState(observed.Node{Unknown: textOverdue})
			}
		}
	})
}

// doubt makes the node unknown until it has answered a probe, or its connection has ended.
func (l *link) doubt(a agent) {
	l.update(func() {
		if l.agent == a && l.state.Unknown == "" {
			l.setState(observed.Node{Connecting: true, Unknown: textSlow})
			l.ask()
		}
	})
}

// update runs change under the fleet's mutex, unless the link has been stopped, and wakes the owner if the state changed.
func (l *link) update(change func()) {
	l.fleet.mu.Lock()
	before := l.state
	if l.ctx.Err() == nil {
		change()
	}
	changed := l.state != before
	l.fleet.mu.Unlock()
	if changed {
		l.fleet.options.Wake()
	}
}

// The methods below need the fleet's mutex held.

func (l *link) setState(state observed.Node) {
	switch f := l.fleet; {
	case state.Connecting && !l.state.Connecting:
		if f.connecting++; f.connecting == 1 {
			f.settled = make(chan struct{})
		}
	case !state.Connecting && l.state.Connecting:
		if f.connecting--; f.connecting == 0 {
			close(f.settled)
		}
	}
	l.state = state
}

// ask returns a channel that is closed once a dial has ended, or a probe that began later has been answered.
func (l *link) ask() <-chan struct{} {
	answered := make(chan struct{})
	l.asked = append(l.asked, answered)
	wait.Wake(l.kick)
	return answered
}

func (l *link) answer(n int) {
	for _, answered := range l.asked[:n] {
		close(answered)
	}
	if l.asked = l.asked[n:]; len(l.asked) == 0 {
		select {
		case <-l.kick:
		default:
		}
	}
}
