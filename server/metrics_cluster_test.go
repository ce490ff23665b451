package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/server"
)

func wantLines(t *testing.T, metrics, lines string) {
	t.Helper()
	for line := range strings.Lines(lines) {
		if !strings.Contains(metrics, "\n"+line) {
			t.Errorf("missing: %s", line)
		}
	}
}

// outage is a fleet whose first node is off, whose last is the control plane, and whose every service is unhealthy.
func outage(nodes int) *server.Monitor {
	status := &slipway.ClusterStatus{
		Plan:   []slipway.Difference{{State: slipway.DifferenceFailed}},
		Backup: &slipway.BackupStatus{Scheduled: true, Failures: 2},
		Etcd:   slipway.EtcdStatus{Healthy: true, Members: []slipway.EtcdMember{{Address: "192.0.2.1", Leader: true, InSync: true}, {Address: "192.0.2.2", NoSpace: true}}},
	}
	for i := range nodes {
		n := slipway.NodeStatus{Name: fmt.Sprint("n", i), Address: fmt.Sprintf("198.18.%d.%d", i/256, i%256), ControlPlane: i == nodes-1, SSHConnected: i > 0}
		for _, name := range service.All[:min(i, 1)*len(service.All)] {
			n.Services = append(n.Services, slipway.ServiceStatus{
				Name: string(name), CertificatesExpire: time.Unix(int64(9000-i), 0), Certificates: []slipway.CertificateStatus{{RenewAt: time.Unix(int64(8000-i), 0)}},
			})
		}
		status.Nodes = append(status.Nodes, n)
	}
	m := server.NewMonitor(time.Hour)
	server.Decided(m, status)
	return m
}

func TestMetricsOfALargeOutage(t *testing.T) {
	const nodes = 5000
	s, m := openStore(t), outage(nodes)
	for _, err := range []error{nil, errors.New("no"), errors.New("no"), plan.Stalef("moved on")} {
		server.OperationBegan(m, "kubelet-restart")(err)
	}
	metrics := getFrom(s, m, true, "/metrics").Body.String()
	wantLines(t, metrics, `cke_node_reachable{address="198.18.0.0",node="n0",role="worker"} 0
cke_node_reachable{address="198.18.19.135",node="n4999",role="control-plane"} 1
cke_component_nodes{component="kubelet",health="unhealthy"} 4999
cke_component_nodes{component="kubelet",health="healthy"} 0
cke_component_unhealthy{component="kubelet",node="n4999"} 1
cke_certificate_expiry_timestamp_seconds{component="kubelet"} 4001
cke_certificate_renewal_timestamp_seconds{component="kubelet"} 3001
cke_differences{state="failed"} 1
cke_differences{state="waiting"} 0
cke_etcd_healthy 1
cke_etcd_member_leader{address="192.0.2.1"} 1
cke_etcd_member_in_sync{address="192.0.2.2"} 0
cke_etcd_member_no_space{address="192.0.2.2"} 1
cke_operations_total{operation="kubelet-restart",result="completed"} 1
cke_operations_total{operation="kubelet-restart",result="failed"} 2
`)
	series := strings.Count(metrics, "\ncke_")
	if t.Logf("%d series", series); series > nodes+1000 {
		t.Errorf("%d nodes have %d series", nodes, series)
	}
	if standby := getFrom(s, m, false, "/metrics").Body.String(); strings.Count(standby, "\ncke_") != 1 {
		t.Error("a standby has more than cke_leader")
	}
}

func TestSabakanMetrics(t *testing.T) {
	s, m := openStore(t), server.NewMonitor(time.Hour)
	scrape := func() string { return getFrom(s, m, true, "/metrics").Body.String() }
	wantLines(t, scrape(), "cke_sabakan_integration_successful 0\ncke_sabakan_integration_timestamp_seconds 0\ncke_sabakan_unused_machines 0\n")

	m.SabakanRan(server.SabakanRun{At: time.Unix(10, 0), Successful: true, WorkersByRole: map[string]int{"storage": 4}, UnusedMachines: 2})
	m.SabakanRan(server.SabakanRun{At: time.Unix(20, 0)})
	wantLines(t, scrape(), `cke_sabakan_integration_successful 0
cke_sabakan_integration_timestamp_seconds 20
cke_sabakan_unused_machines 2
cke_sabakan_workers{role="storage"} 4
`)
	testkit.Must(t, s.SetDisabled(t.Context(), store.SabakanDisabledKey, true))
	if strings.Contains(scrape(), "cke_sabakan") {
		t.Error("they are served with the switch off")
	}
}

func TestUnhealthyWhileStuck(t *testing.T) {
	s, m := openStore(t), server.NewMonitor(time.Hour)
	for late, want := range map[time.Duration]int{-24 * time.Hour: http.StatusOK, time.Minute: http.StatusOK, 2 * time.Hour: http.StatusInternalServerError} {
		server.ExpectAt(m, time.Now().Add(-late))
		if got := getFrom(s, m, true, "/health").Code; got != want {
			t.Errorf("with the loop %s late, /health gave %d", late, got)
		}
	}
}

// withKeys returns a store that has a cluster and its CAs.
func withKeys(t *testing.T) *store.Store {
	s, ctx := openStore(t), t.Context()
	cluster := &slipway.Cluster{Name: "test", ServiceSubnet: "10.96.0.0/16", Nodes: []slipway.Node{{Address: "192.0.2.1", User: "ops", ControlPlane: true}}}
	_, _, err := s.PutCluster(ctx, cluster, store.PutOptions{})
	testkit.Must(t, err)
	authority, err := pki.Open(ctx, s, filepath.Join(t.TempDir(), "key"))
	testkit.Must(t, err)
	leader, err := s.Campaign(ctx, "test", time.Hour)
	testkit.Must(t, err)
	testkit.Must(t, authority.For(leader).Create(ctx))
	return s
}

func TestAlertsAndDocsNameRealMetrics(t *testing.T) {
	metrics := getFrom(withKeys(t), outage(2), true, "/metrics").Body.String()

	rules, rulesErr := os.ReadFile("../static/alerts.yml")
	manual, manualErr := os.ReadFile("../docs/monitoring.md")
	testkit.Must(t, errors.Join(rulesErr, manualErr))
	for _, name := range regexp.MustCompile(`cke_\w+`).FindAllString(string(rules), -1) {
		if !regexp.MustCompile(`\n` + name + `[ {]`).MatchString(metrics) {
			t.Errorf("an alert names %s, which is not served", name)
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE (cke_\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(string(manual), "`"+family[1]) {
			t.Errorf("the manual lacks %s", family[1])
		}
	}
}

func TestAlertsFire(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("skipped the test of the alert rules: promtool, of Debian's package prometheus, is not on PATH")
	}
	if text, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "testdata/alerts_test.yml").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
}

func TestThePhaseTimeIsThatOfADecision(t *testing.T) {
	s, m := openStore(t), server.NewMonitor(time.Hour)
	leader, err := s.Campaign(t.Context(), "test", time.Hour)
	testkit.Must(t, err)
	at := time.Now().Add(24 * time.Hour)
	pass := func(decided *slipway.ClusterStatus) string {
		at = at.Add(time.Minute)
		testkit.Must(t, leader.PublishStatus(t.Context(), slipway.ServerStatus{Timestamp: at}, store.Report{}))
		server.Decided(m, decided)
		return regexp.MustCompile(`\ncke_operation_phase_timestamp_seconds (.*)`).FindStringSubmatch(getFrom(s, m, true, "/metrics").Body.String())[1]
	}
	if never, decided, stale := pass(nil), pass(&slipway.ClusterStatus{}), pass(nil); never != "0" || decided == "0" || stale != decided {
		t.Errorf("it is %s before a decision, %s with one, and %s after a pass without", never, decided, stale)
	}
}

func TestTheCAExpiryIsThatOfTheSigner(t *testing.T) {
	s, ctx := withKeys(t), t.Context()
	expiry := func() string {
		return regexp.MustCompile(`\ncke_ca_expiry_timestamp_seconds{ca="server"} .*`).FindString(get(s, true, "/metrics").Body.String())
	}
	want := expiry()
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Unix(1e9, 0)}
	other, otherErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	signing, err := s.CACertificate(ctx, service.CAServer)
	testkit.Must(t, errors.Join(otherErr, err))
	testkit.Must(t, pki.SetCA(ctx, s, service.CAServer, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: other}), signing...)))
	if got := expiry(); got != want || got == "" {
		t.Errorf("%q became %q", want, got)
	}
}
