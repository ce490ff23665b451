// Package ssh logs in to nodes and starts the agent there.
//
// A host whose key is not the trusted one is refused before authentication, and a host of another
// cluster is sent nothing but the one fixed command. Every step has a deadline. An error gives its
// cause and remedy without naming the node, and reads the same for as long as the cause is the same.
package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway"
)

// Pins keeps the host keys that were trusted at first contact, as authorized_keys text.
type Pins interface {
	// HostKey returns the key pinned for address, or "" if there is none.
	HostKey(ctx context.Context, address string) (string, error)
	// PinHostKey pins key unless address has a pin already, and returns the pin that holds.
	PinHostKey(ctx context.Context, address, key string) (pinned string, err error)
}

// A KeySource returns further keys to log in with at an address. It is asked at each new connection.
type KeySource func(ctx context.Context, address string) ([]gossh.Signer, error)

// Options configures a Dialer.
type Options struct {
	Settings slipway.SSH
	// Pins may be nil: then nothing is pinned.
	Pins Pins
	// Observer means that pins are honoured but never made.
	Observer bool
	// Keys may be nil. Its keys are offered after those of files and before the ssh-agent's. If it fails, the others are still tried.
	Keys KeySource
	// Passphrases may be nil: then a key with a passphrase works only through the ssh-agent.
	Passphrases *Passphrases
}

type timeouts struct {
	dial, handshake, session time.Duration
	// silence is how long a connection may carry nothing, though keepalives ask for an answer.
	silence time.Duration
	// stall is how long installing the agent may make no progress.
	stall time.Duration
}

// A Dialer makes connections, and goroutines may share it. Changes to ssh_config, key files and
// known_hosts files take effect at the next connection.
type Dialer struct {
	options  Options
	timeouts timeouts
	known    knownHosts
	bastions bastions
	// accepted holds the fingerprints of the keys that some host has taken.
	accepted sync.Map
}

// NewDialer returns a Dialer. It reads no file yet.
func NewDialer(options Options) *Dialer {
	return &Dialer{options: options, bastions: bastions{open: map[string]*bastion{}}, timeouts: timeouts{
		dial: 5 * time.Second, handshake: 10 * time.Second, session: 15 * time.Second,
		silence: 10 * time.Second, stall: 30 * time.Second,
	}}
}

// ciphers puts AES-GCM first, as both ends run it in hardware.
var ciphers = []string{
	gossh.CipherAES128GCM, gossh.CipherAES256GCM, gossh.CipherChaCha20Poly1305,
	gossh.CipherAES128CTR, gossh.CipherAES192CTR, gossh.CipherAES256CTR,
}

// maxLogins bounds the connections that one Dial spends on an ssh-agent with many keys.
const maxLogins = 4

// Dial checks the host's key and logs in. The connection outlives ctx.
func (d *Dialer) Dial(ctx context.Context, target Target) (*Conn, error) {
	r, err := d.routeTo(target)
	if err != nil {
		return nil, err
	}
	return d.dial(ctx, r)
}

// dial comes back with the remaining keys when sshd hangs up after too many.
func (d *Dialer) dial(ctx context.Context, r *route) (*Conn, error) {
	var order []string
	for login, offered := 1, 0; ; login++ {
		keys, err := d.keysFor(ctx, r)
		if err != nil {
			return nil, err
		}
		if !slices.Equal(order, keys.names) {
			order, offered = keys.names, 0 // Another host has taken a key, which now comes first.
		}
		keys.offered = min(offered, len(keys.signers)-1)
		conn, err := d.logIn(ctx, r, keys)
		keys.close()
		if offered = keys.offered; !keys.cutShort || offered == len(keys.signers) || login == maxLogins {
			return conn, err
		}
	}
}

// DialWith is Dial with one key and no other. A bastion is still offered the usual ones.
func (d *Dialer) DialWith(ctx context.Context, target Target, key gossh.Signer) (*Conn, error) {
	r, err := d.routeTo(target)
	if err != nil {
		return nil, err
	}
	keys := &keyring{}
	keys.add(key, originStore)
	return d.logIn(ctx, r, keys)
}

func (d *Dialer) logIn(ctx context.Context, r *route, keys *keyring) (*Conn, error) {
	trust, err := d.trustFor(ctx, r)
	if err != nil {
		return nil, err
	}

	conn, presented, err := d.handshake(ctx, r, trust.check, gossh.ClientConfig{
		User:              r.user,
		Auth:              []gossh.AuthMethod{gossh.RetryableAuthMethod(gossh.PublicKeysCallback(keys.offer), len(keys.signers)-keys.offered)},
		HostKeyAlgorithms: trust.algorithms(),
	})
	if err != nil {
		if isLoginRefusal(err) && !errors.Is(err, ErrBastionRefused) {
			keys.cutShort = isTooManyKeys(err)
			return nil, keys.refusal(r.user)
		}
		return nil, err
	}
	if keys.asked {
		d.accepted.Store(gossh.FingerprintSHA256(keys.signers[keys.offered-1].PublicKey()), true)
	}
	conn.user = r.user
	if err := d.pin(ctx, trust, presented); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// handshake connects and authenticates. It returns the host's key, if it got that far, even with an error.
func (d *Dialer) handshake(ctx context.Context, r *route, check func(gossh.PublicKey) error, config gossh.ClientConfig) (*Conn, gossh.PublicKey, error) {
	port := r.port
	tcp, done, err := d.connect(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	defer done()
	conn := &Conn{wire: newWire(tcp), timeouts: d.timeouts}

	// The first key exchange fills this, and those that follow on a lasting connection find it full.
	keys := make(chan gossh.PublicKey, 1)
	config.Ciphers = ciphers
	config.HostKeyCallback = func(_ string, _ net.Addr, key gossh.PublicKey) error {
		select {
		case keys <- key:
		default:
		}
		err := check(key)
		if err != nil {
			conn.wire.fail(err)
		}
		return err
	}

	guard := conn.guard(ctx)
	guard.expect(d.timeouts.handshake, fmt.Errorf(
		"port %d took the connection, but the SSH login timed out after %s: check that sshd listens there and that the machine is not overloaded",
		port, d.timeouts.handshake))
	transport, channels, requests, err := gossh.NewClientConn(conn.wire, r.hostPort(), &config)
	guard.release()
	var presented gossh.PublicKey
	if len(keys) > 0 {
		presented = <-keys
	}
	if err != nil {
		return nil, presented, cmp.Or(conn.wire.cause(), handshakeFailure(err, port))
	}
	conn.start(gossh.NewClient(transport, channels, requests))
	return conn, presented, nil
}

// isLoginRefusal goes by the text, since x/crypto/ssh exports no type for these errors.
func isLoginRefusal(err error) bool {
	return strings.Contains(err.Error(), "unable to authenticate") || isTooManyKeys(err)
}

func isTooManyKeys(err error) bool {
	return strings.Contains(strings.ToLower(err.Error()), "too many authentication")
}
