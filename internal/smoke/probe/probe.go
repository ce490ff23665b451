// Package probe is what runs in the pods of a smoke test: a server that says its name, and a client.
//
// A node keeps its image when Slipway is upgraded, so Request and the answers may only gain fields.
// The package is part of cke-node, and imports only what that has anyway.
package probe

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	// Port is where the server listens in a pod.
	Port = 8080
	// answerSize fills several packets, even jumbo frames, so that a wrong MTU shows.
	answerSize = 32 << 10
	tryLimit   = 2 * time.Second
	tryPause   = 200 * time.Millisecond
)

// Request is a list of probes, each of which is tried until it passes or the patience is used up.
type Request struct {
	Patience time.Duration `json:"patience"`
	Probes   []Probe       `json:"probes"`
}

// Probe either fetches from a server or looks a name up.
type Probe struct {
	// Fetch is a server's address, and Servers the names of which it must say one.
	Fetch   netip.AddrPort `json:"fetch,omitzero"`
	Servers []string       `json:"servers,omitempty"`
	// Lookup is a DNS name, and Addresses those that it must have.
	Lookup    string       `json:"lookup,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// Result is the outcome of one Probe.
type Result struct {
	Passed bool   `json:"passed"`
	Error  string `json:"error,omitempty"`
}

// Greeting is the line that a server logs once it listens.
func Greeting(name string) string { return "serving as " + name + "\n" }

// Serve answers each connection with its name, until ctx ends. It reads nothing.
func Serve(ctx context.Context, listener net.Listener, name string) error {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	answer := fmt.Appendf(nil, "%-*s", answerSize, name)
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		go func() {
			// The client reports what did not arrive.
			_ = conn.SetDeadline(time.Now().Add(tryLimit))
			_, _ = conn.Write(answer)
			_ = conn.Close()
		}()
	}
}

// Run tries all probes side by side, and returns their results in order.
func (r Request) Run(ctx context.Context) []Result {
	results := make([]Result, len(r.Probes))
	deadline := time.Now().Add(r.Patience)
	var all sync.WaitGroup
	for i, p := range r.Probes {
		all.Go(func() {
			err := p.try(ctx)
			for err != nil && time.Now().Before(deadline) && wait.Sleep(ctx, tryPause) == nil {
				err = p.try(ctx)
			}
			if results[i].Passed = err == nil; err != nil {
				results[i].Error = err.Error()
			}
		})
	}
	all.Wait()
	return results
}

func (p Probe) try(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tryLimit)
	defer cancel()
	if p.Lookup != "" {
		return p.lookup(ctx)
	}
	return p.fetch(ctx)
}

func (p Probe) fetch(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Fetch.String())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(tryLimit)) // It fails only on a closed connection.
	answer := make([]byte, answerSize)
	if n, err := io.ReadFull(conn, answer); err != nil {
		return fmt.Errorf("connected to %s, but only %d of %d bytes came, as when the MTU is wrong: %w", p.Fetch, n, answerSize, err)
	}
	if name := string(bytes.TrimSpace(answer)); !slices.Contains(p.Servers, name) {
		return fmt.Errorf("%s answered as %.80q, not as %s", p.Fetch, name, strings.Join(p.Servers, " or "))
	}
	return nil
}

func (p Probe) lookup(ctx context.Context) error {
	// A resolver of its own, since a shared one would have this try wait for the last.
	found, err := new(net.Resolver).LookupNetIP(ctx, "ip", p.Lookup)
	if err != nil {
		return err
	}
	for _, want := range p.Addresses {
		if !slices.ContainsFunc(found, func(a netip.Addr) bool { return a.Unmap() == want }) {
			return fmt.Errorf("%s resolves to %v, without %s", p.Lookup, found, want)
		}
	}
	return nil
}
