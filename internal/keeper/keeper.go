// Package keeper runs what cke-node's long-running commands have in common: it
// follows a configuration file, applies it again and again, and reports health
// on a Unix socket.
//
// A broken new file never displaces the configuration in use. /readyz looks at
// the file before it answers, so a caller that has just replaced the file
// learns the fate of the new content rather than that of the old.
package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"
)

const (
	pollInterval = 200 * time.Millisecond
	slowPoll     = time.Second
	maxRetry     = 10 * time.Second
)

// ErrWaiting marks a failure that is cheap to retry and expected to end soon.
// It is retried every 200 ms, whereas other failures back off.
var ErrWaiting = errors.New("waiting")

// Fault is a failure that has lasted, and probably needs a person. It is retried like any other,
// but /readyz answers service.FaultStatus, so that a rollout need not wait for it.
type Fault struct{ Err error }

func (f Fault) Error() string { return f.Err.Error() }

// Config is the content of a configuration file.
type Config interface{ Validate() error }

// Options holds the settings that every command takes.
type Options struct {
	// ConfigFile holds JSON. Empty stands for a file that sets nothing.
	ConfigFile string
	// HealthSocket is where /livez and /readyz are served. Empty means nowhere.
	HealthSocket string
	Log          *slog.Logger
}

// Job is the work that Run repeats.
type Job[C Config] struct {
	// Override, if set, changes each configuration before it is validated.
	Override func(*C)
	// Apply makes the world match the configuration. Calls never overlap.
	Apply func(context.Context, C) error
	// Interval is the time from a successful Apply to the next.
	Interval time.Duration
	// Unhurried has the file looked at once a second while all is well. Waking up is most of what such a job costs.
	Unhurried bool
}

// Run keeps job applied until ctx ends. It fails only if it cannot start.
func Run[C Config](ctx context.Context, opts Options, job Job[C]) error {
	k := &keeper[C]{job: job, log: opts.Log, file: watchedFile{path: opts.ConfigFile}, health: newHealth()}
	if k.reload(); k.configErr != nil {
		return k.configErr
	}
	if opts.HealthSocket != "" {
		stop, err := k.health.serve(opts.HealthSocket)
		if err != nil {
			return fmt.Errorf("serve health on %s: %w", opts.HealthSocket, err)
		}
		defer stop()
	}
	k.step(ctx)
	for {
		pause := pollInterval
		if job.Unhurried && k.applyErr == nil {
			pause = slowPoll
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
			k.step(ctx)
		case done := <-k.health.refresh:
			k.step(ctx)
			close(done)
		}
	}
}

type keeper[C Config] struct {
	job    Job[C]
	log    *slog.Logger
	file   watchedFile
	health *health

	config    C
	configErr error
	applyErr  error
	due       time.Time
	retry     time.Duration
	logged    string
}

func (k *keeper[C]) step(ctx context.Context) {
	k.reload()
	if !time.Now().Before(k.due) {
		k.apply(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	problem := errors.Join(k.configErr, k.applyErr)
	k.health.set(problem)
	state := "ready"
	if problem != nil {
		state = problem.Error()
	}
	if state == k.logged {
		return
	}
	k.logged = state
	if problem != nil {
		k.log.Warn("not ready", "reason", state)
	} else {
		k.log.Info("ready")
	}
}

func (k *keeper[C]) apply(ctx context.Context) {
	k.applyErr = k.job.Apply(ctx, k.config)
	switch {
	case k.applyErr == nil:
		k.due, k.retry = time.Now().Add(k.job.Interval), 0
	case errors.Is(k.applyErr, ErrWaiting):
		k.due, k.retry = time.Time{}, 0
	default:
		k.retry = min(max(2*k.retry, pollInterval), maxRetry)
		k.due = time.Now().Add(k.retry)
	}
}

func (k *keeper[C]) reload() {
	data, changed, err := k.file.read()
	if err != nil {
		k.configErr = fmt.Errorf("read the configuration: %w", err)
		return
	}
	if !changed {
		return
	}
	config, err := k.parse(data)
	if err != nil {
		k.configErr = fmt.Errorf("bad configuration %s: %w", k.file.path, err)
		return
	}
	k.config, k.configErr, k.due, k.retry = config, nil, time.Time{}, 0
	k.health.set(errors.New("applying the configuration"))
}

func (k *keeper[C]) parse(data []byte) (config C, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	// A field from a newer controller must not be ignored in silence.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&config); errors.Is(err, io.EOF) {
		return config, errors.New("the file is empty")
	} else if err != nil {
		return config, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return config, errors.New("text follows the JSON object")
	}
	if k.job.Override != nil {
		k.job.Override(&config)
	}
	return config, config.Validate()
}
