package fleet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
)

// stored reads the cluster file and the status back with ckecli, and then a file that was stored as CKE stores it.
func (b *bench) stored(s *site) error {
	times := s.series("ckecli status -o full", "s")
	began := time.Now()
	status, err := s.status()
	if err != nil {
		return err
	}
	s.record(&times, time.Since(began).Seconds())
	if size := len(s.Nodes); len(status.Nodes) != size || status.Kubernetes.ReadyNodes != size || !status.Converged || !status.Ready {
		return fmt.Errorf("the status has %d nodes, of which %d are Ready, and says: %s", len(status.Nodes), status.Kubernetes.ReadyNodes, status.TaskSummary)
	}
	b.add(named(times))

	wanted, _, err := clusterfile.Load(s.at("cluster.yml"))
	if err != nil {
		return err
	}
	if err := s.checkStoredFile(wanted); err != nil {
		return err
	}
	wanted.Nodes[len(wanted.Nodes)-1].Labels["stored-by"] = "cke"
	plain, err := json.Marshal(wanted)
	if err == nil {
		_, err = s.store.Put(s.ctx, clusterKey, string(plain))
	}
	if err == nil {
		err = s.checkStoredFile(wanted)
	}
	if err != nil {
		return fmt.Errorf("CKE's single key: %w", err)
	}
	return nil
}

func (s *site) checkStoredFile(wanted *slipway.Cluster) error {
	file, err := s.ckecli("cluster", "get")
	if err != nil {
		return err
	}
	text, err := clusterfile.Marshal(wanted)
	if err == nil && !bytes.Equal(file, text) {
		err = fmt.Errorf("`ckecli cluster get` prints %d bytes, which are not the %d of the file that was stored", len(file), len(text))
	}
	return err
}
