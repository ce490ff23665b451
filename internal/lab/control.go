package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
)

type verb string

const (
	verbStop   verb = "stop"
	verbStart  verb = "start"
	verbReboot verb = "reboot"
	verbWipe   verb = "wipe"
	verbCut    verb = "cut"
	verbHeal   verb = "heal"
	verbFind   verb = "find" // Asks for the PID of a host's systemd, or with no host, of the keeper.
)

type request struct {
	Verb verb   `json:"verb"`
	Host string `json:"host,omitempty"`
}

type reply struct {
	PID   int    `json:"pid,omitempty"`
	Error string `json:"error,omitempty"`
}

// Stop cuts a host's power. Its peers get no goodbye.
func (l *Lab) Stop(ctx context.Context, host string) error { return l.act(ctx, verbStop, host) }

// Start powers a host on if it is off, and waits for its sshd unless it is cut off.
func (l *Lab) Start(ctx context.Context, host string) error { return l.act(ctx, verbStart, host) }

// Reboot shuts a running host down cleanly, and then acts as Start.
func (l *Lab) Reboot(ctx context.Context, host string) error { return l.act(ctx, verbReboot, host) }

// Wipe reinstalls a host, keeping its address and host key, and then acts as Start.
func (l *Lab) Wipe(ctx context.Context, host string) error { return l.act(ctx, verbWipe, host) }

// Cut unplugs a host's cable. It stays out across reboots, until Heal.
func (l *Lab) Cut(ctx context.Context, host string) error { return l.act(ctx, verbCut, host) }

// Heal plugs a host's cable in.
func (l *Lab) Heal(ctx context.Context, host string) error { return l.act(ctx, verbHeal, host) }

// Check returns nil if the lab's keeper answers.
func (l *Lab) Check(ctx context.Context) error {
	_, err := l.ask(ctx, request{Verb: verbFind})
	return err
}

func (l *Lab) act(ctx context.Context, v verb, host string) error {
	if _, err := l.Host(host); err != nil {
		return err
	}
	_, err := l.ask(ctx, request{v, host})
	return err
}

func (l *Lab) ask(ctx context.Context, req request) (pid int, err error) {
	answer, err := exchange(ctx, l.Path(socketFile), req)
	switch {
	case err == nil && answer.Error == "":
		return answer.PID, nil
	case err == nil:
		return 0, errors.New(answer.Error)
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case errors.Is(err, fs.ErrPermission):
		return 0, errNotRoot
	}
	return 0, fmt.Errorf("lab %q %w: its keeper has ended; run `cke-lab down`, then `cke-lab up`%s",
		l.Name, ErrNotUp, strings.TrimRight("\n"+lastLines(l.Path(keeperLog)), "\n"))
}

func exchange(ctx context.Context, socket string, req request) (answer reply, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return answer, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := json.NewEncoder(conn).Encode(req); err != nil {
		return answer, err
	}
	err = json.NewDecoder(conn).Decode(&answer)
	return answer, err
}
