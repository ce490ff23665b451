package fleet

import (
	"fmt"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway"
)

const (
	// outageWitnesses is how many nodes must fail slowly, with no good pull between, for all to do without the mirror.
	outageWitnesses = 8
	// outageTrial is how often one pull then finds out whether it is back.
	outageTrial = time.Minute
)

// mirrorOutage spares a fleet from waiting for a silent mirror node by node.
type mirrorOutage struct {
	mu sync.Mutex
	// under is the settings with which it came about.
	under     slipway.Artifacts
	witnesses map[string]bool
	latest    error
	nextTrial time.Time
}

// add notes a node's slow failure.
func (o *mirrorOutage) add(under slipway.Artifacts, address string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.witnesses == nil || o.under != under {
		o.under, o.witnesses = under, map[string]bool{}
	}
	o.witnesses[address], o.latest, o.nextTrial = true, err, time.Now().Add(outageTrial)
}

func (o *mirrorOutage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.witnesses = nil
}

// bars says why a pull should not be tried. If it gives no reason, the caller must try.
func (o *mirrorOutage) bars(under slipway.Artifacts) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.under != under || len(o.witnesses) < outageWitnesses {
		return nil
	}
	if time.Now().Before(o.nextTrial) {
		return fmt.Errorf("it failed %d nodes in a row: %w", len(o.witnesses), o.latest)
	}
	o.nextTrial = time.Now().Add(outageTrial)
	return nil
}
