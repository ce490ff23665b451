package fleet

import (
	"fmt"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway"
)

const (
	// mirrorRest is how long a node is not sent to the mirror again for a file that it failed to get.
	// It counts from the next try, however long that has to wait.
	mirrorRest = 5 * time.Minute
	// A pull that takes slowFailure to fail keeps its node from every file.
	slowFailure = 5 * time.Second
	everyFile   = ""
	// outageWitnesses is how many nodes must fail slowly, with no good pull between, for all to do without the mirror.
	outageWitnesses = 8
	// outageTrial is how often one pull then finds out whether it is back.
	outageTrial = time.Minute
)

// mirrorFailures keeps a node from a mirror that has failed it, and spares a fleet from waiting for a silent one node by node.
type mirrorFailures struct {
	mu sync.Mutex
	// under is the settings with which they came about.
	under slipway.Artifacts
	// byNode holds the latest by address and URL.
	byNode map[string]map[string]*mirrorFailure

	// witnesses holds the nodes that have failed slowly since the last good pull, and lastSlow is the last one's error.
	witnesses map[string]bool
	lastSlow  error
	nextTrial time.Time
}

type mirrorFailure struct {
	// until is zero before the next try.
	until time.Time
	err   error
}

// add notes a pull that took so long to fail.
func (m *mirrorFailures) add(under slipway.Artifacts, address, url string, took time.Duration, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byNode == nil || m.under != under {
		m.under, m.byNode, m.witnesses = under, map[string]map[string]*mirrorFailure{}, map[string]bool{}
	}
	if m.byNode[address] == nil {
		m.byNode[address] = map[string]*mirrorFailure{}
	}
	m.byNode[address][url] = &mirrorFailure{err: err}
	if took >= slowFailure {
		m.byNode[address][everyFile] = &mirrorFailure{err: err}
		m.witnesses[address], m.lastSlow, m.nextTrial = true, err, time.Now().Add(outageTrial)
	}
}

// endOutage notes a good pull. The nodes that have failed go on resting.
func (m *mirrorFailures) endOutage() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.witnesses)
}

// forget ends a node's rest.
func (m *mirrorFailures) forget(address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byNode, address)
}

// bars says why a pull should not be tried. If it gives no reason, the caller must try.
func (m *mirrorFailures) bars(under slipway.Artifacts, address, url string) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.under != under {
		return nil
	}
	now := time.Now()
	for _, key := range []string{everyFile, url} {
		failure := m.byNode[address][key]
		if failure == nil {
			continue
		}
		if failure.until.IsZero() {
			failure.until = now.Add(mirrorRest)
		}
		if now.Before(failure.until) {
			err = failure.err
		}
	}
	if err != nil || len(m.witnesses) < outageWitnesses {
		return err
	}
	if now.Before(m.nextTrial) {
		return fmt.Errorf("it failed %d nodes in a row: %w", len(m.witnesses), m.lastSlow)
	}
	m.nextTrial = now.Add(outageTrial)
	return nil
}
