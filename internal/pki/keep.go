package pki

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	checkInterval = 3 * time.Second
	checkPatience = 10 * time.Second
	// readAheadInterval is how old the copy of the nodes' SSH keys may be when Vault goes away.
	readAheadInterval = time.Minute
)

// Upkeep configures Keep.
type Upkeep struct {
	// TidyInterval is zero for a controller that does not lead.
	TidyInterval time.Duration
	// Changed, if set, is called when Outage has another answer.
	Changed func()
	// ReadAhead, if set, is called from time to time while Vault answers, for the caller to get its own certificates.
	ReadAhead func(context.Context, state.Trust) error
	Log       *slog.Logger
}

// Outage says why no certificate can be had, as of the last Check, or is empty.
func (a *Authority) Outage() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.outage
}

// Check asks Vault, if there is one, and returns the Outage.
func (a *Authority) Check(ctx context.Context) string {
	limited, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	b, err := a.backend(limited)
	if err != nil && limited.Err() != nil {
		return a.Outage() // It is the store that is silent.
	}
	if b.vault != nil {
		err = b.vault.Check(limited)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.outage = ""
	} else if ctx.Err() == nil {
		a.outage = err.Error()
	}
	return a.outage
}

// Keep looks after Vault until ctx ends: it stays logged in, tidies, and reads ahead all that
// logins and repairs will need if Vault is sealed later. With the built-in authority it only waits for a Vault.
func (a *Authority) Keep(ctx context.Context, u Upkeep) {
	var outage string
	var readFor map[service.Secret]string
	var read time.Time
	tidied := time.Now()
	warned := map[string]bool{}
	warnOnce := func(text string) {
		if !warned[text] {
			warned[text] = true
			u.Log.Warn(text)
		}
	}
	for ; ctx.Err() == nil; _ = wait.Sleep(ctx, checkInterval) {
		if now := a.Check(ctx); now != outage {
			u.announce(now)
			outage, read = now, time.Time{}
		}
		b, err := a.backend(ctx)
		if err != nil || b.vault == nil || outage != "" {
			continue
		}
		if changed := !maps.Equal(readFor, b.Trust.SecretDigests); changed || time.Since(read) > readAheadInterval {
			read, readFor = time.Now(), b.Trust.SecretDigests
			err := a.readAhead(ctx, b, u.Log, warnOnce)
			if u.ReadAhead != nil && b.Trust.Exists() {
				err = errors.Join(err, u.ReadAhead(ctx, b.Trust))
			}
			if err != nil && ctx.Err() == nil {
				u.Log.Warn("cannot read the cluster's keys", "error", err)
			} else if err == nil && changed {
				u.Log.Info("read the cluster's keys from Vault")
			}
		}
		if u.TidyInterval > 0 && time.Since(tidied) > u.TidyInterval {
			tidied = time.Now()
			if err := b.vault.Tidy(ctx); err == nil {
				u.Log.Info("asked Vault to tidy expired certificates")
			} else if ctx.Err() == nil {
				u.Log.Warn("cannot tidy expired certificates", "error", err)
			}
		}
	}
}

func (u Upkeep) announce(outage string) {
	if outage == "" {
		u.Log.Info("certificates can be issued again")
	} else {
		u.Log.Warn("no certificate can be issued", "error", outage)
	}
	if u.Changed != nil {
		u.Changed()
	}
}

func (a *Authority) readAhead(ctx context.Context, b backend, log *slog.Logger, warn func(string)) error {
	failures := []error{a.redeposit(ctx, b, log), a.keepCredentials(ctx, b, log)}
	own, _ := a.store.SSHKey(ctx)
	if _, err := a.store.NodeKeys(ctx); a.cipher != nil && (err == nil || own != nil && !isDeposit(own)) {
		failures = append(failures, a.store.WithKeysLock(ctx, func(ctx context.Context) error { return a.moveLoginKeys(ctx, b, warn) }))
	}
	_, err := a.LoginKeys(ctx, "")
	return errors.Join(append(failures, err)...)
}
