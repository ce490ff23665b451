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
		if failure := l.fleet.mirrorFailures.bars(c.Artifacts, l.target.Address, pull.URL); failure != nil {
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
			l.fleet.mirrorFailures.endOutage()
			return nil
		}
		if ctx.Err() != nil || a.Err() != nil || errors.Is(err, agentclient.ErrSuperseded) || errors.Is(err, agentclient.ErrForeign) {
			return err
		}
		l.fleet.mirrorFailures.add(from, l.target.Address, pull.URL, time.Since(began), err)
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
