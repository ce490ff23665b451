package serving

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"sync"
	"time"
)

// A ticket is its expiry, a nonce, and a signature of both. It is short enough for a line of a terminal.
const (
	expirySize    = 8
	claimSize     = expirySize + 9
	signatureSize = 16
	secretSize    = 32
)

type claim [claimSize]byte

func (c claim) expiry() time.Time { return time.Unix(int64(binary.BigEndian.Uint64(c[:])), 0) }

func (c claim) signature(secret []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(c[:])
	return mac.Sum(nil)[:signatureSize]
}

func issueTicket(secret []byte, until time.Time) string {
	var c claim
	binary.BigEndian.PutUint64(c[:], uint64(until.Unix()))
	_, _ = rand.Read(c[expirySize:]) // It never fails.
	return base64.RawURLEncoding.EncodeToString(append(c[:], c.signature(secret)...))
}

// tickets takes each ticket once. It remembers only genuine ones, so a stranger cannot make it grow.
type tickets struct {
	secret []byte

	mu    sync.Mutex
	spent map[claim]bool
}

func newTickets() *tickets {
	t := &tickets{secret: make([]byte, secretSize), spent: map[claim]bool{}}
	_, _ = rand.Read(t.secret) // It never fails.
	return t
}

func (t *tickets) redeem(ticket string, now time.Time) bool {
	raw, err := base64.RawURLEncoding.DecodeString(ticket)
	if err != nil || len(raw) != claimSize+signatureSize {
		return false
	}
	c := claim(raw)
	if !hmac.Equal(raw[claimSize:], c.signature(t.secret)) || now.After(c.expiry()) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.spent, func(old claim, _ bool) bool { return now.After(old.expiry()) })
	fresh := !t.spent[c]
	t.spent[c] = true
	return fresh
}
