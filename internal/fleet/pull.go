package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/noproxy"
)

const (
	// mirrorRest is how long a node is not sent to the mirror again for a file that it failed to get.
	// It counts from the next try, however long that has to wait.
	mirrorRest = 5 * time.Minute
	// A pull that takes slowFailure to fail keeps its node from every file.
	slowFailure = 5 * time.Second
	everyFile   = ""
)

// mirrorFailures holds one node's, by URL.
type mirrorFailures struct {
	mu sync.Mutex
	// under is the settings with which they came about.
	under  slipway.Artifacts
	latest map[string]mirrorFailure
}

type mirrorFailure struct {
	// until is zero before the next try.
	until time.Time
	err   error
}

func (m *mirrorFailures) add(under slipway.Artifacts, url string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest == nil || m.under != under {
		m.under, m.latest = under, map[string]mirrorFailure{}
	}
	m.latest[url] = mirrorFailure{err: err}
}

func (m *mirrorFailures) recent(under slipway.Artifacts, url string) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range []string{everyFile, url} {
		failure, found := m.latest[key]
		if !found || m.under != under {
			continue
		}
		if failure.until.IsZero() {
			failure.until = time.Now().Add(mirrorRest)
			m.latest[key] = failure
		}
		if time.Now().Before(failure.until) {
			err = failure.err
		}
	}
	return err
}

// pull has the node download programs itself, and returns those that are left for the controller to send.
// A new failure of the mirror is returned, so that it shows wherever failures do, and the next try does without the mirror.
func (l *link) pull(ctx context.Context, c *slipway.Cluster, parcels []parcel, note func(string)) ([]parcel, error) {
	if len(parcels) == 0 {
		return nil, nil
	}
	pulls, err := l.fleet.planPulls(ctx, c, parcels)
	if err != nil {
		return nil, err
	}
	for _, pull := range pulls {
		failure := l.bulk.mirror.recent(c.Artifacts, pull.URL)
		if failure == nil {
			failure = l.fleet.outage.bars(c.Artifacts)
		}
		if failure != nil {
			note(fmt.Sprintf("the controller sends %s in the mirror's place: %v", names(pull), failure))
		} else if err := l.pullFile(ctx, c.Artifacts, pull); err != nil {
			return nil, err
		}
	}
	return l.stillLacking(ctx, parcels)
}

func (l *link) pullFile(ctx context.Context, from slipway.Artifacts, pull agentapi.Pull) error {
	return node{l.fleet, l.target.Address}.call(func(a agent) error {
		began := time.Now()
		err := a.Pull(ctx, pull)
		if err == nil {
			l.fleet.outage.end()
			return nil
		}
		if ctx.Err() != nil || a.Err() != nil || errors.Is(err, agentclient.ErrSuperseded) || errors.Is(err, agentclient.ErrForeign) {
			return err
		}
		if time.Since(began) >= slowFailure {
			l.bulk.mirror.add(from, everyFile, err)
			l.fleet.outage.add(from, l.target.Address, err)
		}
		l.bulk.mirror.add(from, pull.URL, err)
		return fmt.Errorf("%s could not pull %s, so the controller will send it: %w", l.target.Address, names(pull), err)
	})
}

func names(pull agentapi.Pull) string {
	if len(pull.Programs) > 1 {
		return fmt.Sprintf("%s and %d more", pull.Programs[0].Name, len(pull.Programs)-1)
	}
	return pull.Programs[0].Name
}

// planPulls makes one for each file of the mirror.
func (f *Fleet) planPulls(ctx context.Context, c *slipway.Cluster, parcels []parcel) (pulls []agentapi.Pull, err error) {
	access := agentapi.Pull{CA: c.Artifacts.CA}
	if access.Login, err = f.options.Artifacts.Login(ctx, c.Artifacts.Credential); err != nil {
		return nil, err
	}
	if proxy := c.HTTPProxy; proxy != nil {
		access.Proxy, access.NoProxy = proxy.URL, f.direct.of(c)
		if access.ProxyLogin, err = f.options.Artifacts.Login(ctx, proxy.Credential); err != nil {
			return nil, err
		}
	}
	for _, p := range parcels {
		pull := access
		if pull.URL, pull.Folder, err = artifact.Locate(c.Artifacts.Mirror, p.Program); err != nil {
			return nil, err
		}
		i := slices.IndexFunc(pulls, func(other agentapi.Pull) bool { return other.URL == pull.URL })
		if i < 0 {
			i, pulls = len(pulls), append(pulls, pull)
		}
		pulls[i].Programs = append(pulls[i].Programs, p.forAgent())
	}
	return pulls, nil
}

// directMemo remembers what nodes reach without the proxy, which takes a walk over all of them to work out.
type directMemo struct {
	mu      sync.Mutex
	cluster *slipway.Cluster
	list    string
}

func (m *directMemo) of(c *slipway.Cluster) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cluster != c {
		m.cluster, m.list = c, strings.Join(append([]string{noproxy.OwnNetworks(c)}, c.HTTPProxy.NoProxy...), ",")
	}
	return m.list
}
