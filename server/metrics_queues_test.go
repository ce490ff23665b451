package server_test

import (
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/server"
)

func TestQueueMetrics(t *testing.T) {
	s, ctx := openStore(t), t.Context()
	cluster := &slipway.Cluster{Name: "test", ServiceSubnet: "10.96.0.0/16", Nodes: []slipway.Node{{Address: "192.0.2.1", Hostname: "cp1", User: "ops", ControlPlane: true}}}
	_, _, err := s.PutCluster(ctx, cluster, store.PutOptions{})
	for _, err := range []error{
		err, s.SetDisabled(ctx, state.RepairFolder+state.DisabledName, true),
		s.Enqueue(ctx, func(st *state.State) ([]state.Swap, error) { return st.AddReboots("192.0.2.1", "192.0.2.1"), nil }),
		s.Enqueue(ctx, func(st *state.State) ([]state.Swap, error) {
			return st.AddRepair(slipway.RepairEntry{Address: "198.51.100.1", Operation: "unhealthy"}), nil
		}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	metrics := get(s, true, "/metrics").Body.String()
	for line := range strings.Lines(`cke_reboot_queue_enabled 1
cke_reboot_queue_running 0
cke_reboot_queue_entries 2
cke_reboot_queue_items{status="queued"} 2
cke_reboot_queue_items{status="cancelled"} 0
cke_node_reboot_status{node="cp1",status="queued"} 1
cke_node_reboot_status{node="cp1",status="draining"} 0
cke_repair_queue_enabled 0
cke_auto_repair_enabled 1
cke_repair_queue_items{status="queued"} 1
cke_repair_queue_entries{address="198.51.100.1",index="0",operation="unhealthy",status="queued",step="0"} 1
cke_machine_repair_status{address="198.51.100.1",status="queued"} 1
cke_machine_repair_status{address="192.0.2.1",status="failed"} 0
`) {
		if !strings.Contains(metrics, "\n"+line) {
			t.Errorf("missing: %s", line)
		}
	}
	if standby := get(s, false, "/metrics").Body.String(); strings.Contains(standby, "_queue_") {
		t.Errorf("a standby has:\n%s", standby)
	}
}

func TestQueueMetricsComeFromTheMirrorWhileTheStoreAnswers(t *testing.T) {
	// The mirror is another store's, so that the metrics show which of the two was read.
	s, m, ctx := openStore(t), server.NewMonitor(time.Hour), t.Context()
	mirror, err := withKeys(t).Mirror(ctx)
	testkit.Must(t, err)
	server.Follow(m, mirror)
	leader, err := s.Campaign(ctx, "test", time.Hour)
	testkit.Must(t, err)
	testkit.Must(t, leader.PublishStatus(ctx, slipway.ServerStatus{Phase: slipway.PhaseCompleted}, store.Report{}))
	wantLines(t, getFrom(s, m, true, "/metrics").Body.String(), "cke_reboot_queue_entries 0\n")

	_ = s.Close()
	if metrics := getFrom(s, m, true, "/metrics").Body.String(); strings.Contains(metrics, "_queue_") {
		t.Errorf("without the store, the leader has:\n%s", metrics)
	}
}
