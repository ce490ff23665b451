package store

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// fleetFile has as many labels and annotations on each node as an inventory gives it.
func fleetFile(size int) *slipway.Cluster {
	var file strings.Builder
	file.WriteString("name: fleet\nservice_subnet: 10.96.0.0/16\npod_network: {subnet: 10.128.0.0/9}\nnodes:\n")
	for i := range size {
		fmt.Fprintf(&file, `- address: 10.0.%d.%d
  hostname: rack%d-node%d.dc1.example.com
  user: ops
  control_plane: %t
  labels:
    cke.cybozu.com/rack: "%[3]d"
    cke.cybozu.com/index-in-rack: "%[4]d"
    cke.cybozu.com/role: compute
    cke.cybozu.com/register-month: 2026-04
    cke.cybozu.com/retire-month: 2031-04
    topology.kubernetes.io/zone: rack%[3]d
    topology.kubernetes.io/region: dc1
    sabakan.cke.cybozu.com/product: r640-cs-2
    sabakan.cke.cybozu.com/datacenter: dc1
    node-role.kubernetes.io/compute: "true"
  annotations:
    cke.cybozu.com/serial: %[6]s
    cke.cybozu.com/register-date: "2026-04-01T09:00:00Z"
    cke.cybozu.com/retire-date: "2031-04-01T09:00:00Z"
    example.com/asset: %[7]s
  taints:
  - {key: example.com/role, value: compute, effect: PreferNoSchedule}
`, i/250, i%250+1, i/40, i%40, i < 3, "S"+noise(1), "A"+noise(2))
	}
	cluster, _, err := clusterfile.Parse("cluster.yml", []byte(file.String()))
	return must(cluster, err)
}

// fleetReport has the services of a worker on each node, and so many differences for each.
func fleetReport(c *slipway.Cluster, differences int) (r Report) {
	expires := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	services := []service.Name{service.Rivers, service.Containerd, service.Images, service.PodNetwork, service.Kubelet, service.Proxy, service.NodeDNS}
	for i, n := range c.Nodes {
		node := slipway.NodeStatus{Address: n.Address, Name: n.Name(), SSHConnected: true, Registered: true, Ready: true, Labels: n.Labels}
		for _, name := range services {
			s := slipway.ServiceStatus{
				Name: string(name), Running: true, Healthy: true, Version: "1.35.4", Digest: service.Digest([]byte(name)), CurrentGeneration: 1,
				BuiltInArgs: []string{"--config=/etc/slipway/" + string(name) + ".json", "--health-socket=/run/slipway/" + string(name) + ".sock", "--address=" + n.Address},
			}
			if name == service.Kubelet || name == service.Proxy {
				s.Config = fmt.Appendf(nil, `{"address":%q,"other":%q}`, n.Address, strings.Repeat("the rest of its settings ", 36))
				s.CertificatesExpire = expires.Add(time.Duration(i) * time.Second)
				s.Certificates = []slipway.CertificateStatus{{
					Path: "/etc/kubernetes/pki/" + string(name) + ".crt", CA: "kubernetes", CommonName: "system:node:" + n.Name(),
					Names: []string{n.Name(), n.Address}, RenewAt: s.CertificatesExpire.AddDate(0, -8, 0), Expires: s.CertificatesExpire,
				}}
			}
			node.Services = append(node.Services, s)
		}
		r.Status.Nodes = append(r.Status.Nodes, node)
		for j := range differences {
			name := string(services[j%len(services)])
			r.Status.Plan = append(r.Status.Plan, slipway.Difference{
				ID: fmt.Sprint(name, "/", n.Address, "/", j), Operation: name + "-bootstrap", Summary: "install " + name + " on " + n.Name(), Node: n.Address,
				Service: name, Reason: "it is not installed", State: slipway.DifferenceWaiting, WaitsFor: "rivers on " + n.Name(),
			})
		}
	}
	return r
}

// withChange returns the report with another view of one node.
func withChange(r Report, node int) Report {
	r.Status.Nodes = slices.Clone(r.Status.Nodes)
	r.Status.Nodes[node].Labels = map[string]string{"changed": noise(1)}
	return r
}

func TestTheStoreAtScale(t *testing.T) {
	ctx, s := testContext(t), open(t, external(t))
	cluster := fleetFile(testkit.AtScale(t, 5000))
	put(ctx, t, s, cluster)
	l := must(s.Campaign(ctx, "one", longTTL))
	var roster []state.Change
	for _, n := range cluster.Nodes {
		roster = append(roster, member(n.Address))
	}
	testkit.Must(t, l.Record(ctx, roster...))
	if st := must(s.ReadState(ctx)); !reflect.DeepEqual(st.Cluster.Nodes, cluster.Nodes) || len(st.Roster) != len(cluster.Nodes) {
		t.Error("the file or the roster came back changed")
	}

	report := fleetReport(cluster, 12)
	testkit.Must(t, l.PublishStatus(ctx, slipway.ServerStatus{}, report))
	if !reflect.DeepEqual(must(s.Report(ctx)), report) {
		t.Error("the report came back changed")
	}
}

func TestOnlyChangedPartsOfAReportAreWritten(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	cluster := fleetFile(3*leastPart + 1)
	put(ctx, t, s, cluster)
	l := must(s.Campaign(ctx, "one", longTTL))
	publish := func(r Report, wantWritten, wantKept int) {
		t.Helper()
		since := clientv3.WithMinModRev(etcdRevision(ctx, s) + 1)
		testkit.Must(t, l.PublishStatus(ctx, slipway.ServerStatus{}, r))
		written, kept := len(must(s.get(ctx, reportChunkPrefix, clientv3.WithPrefix(), since)).Kvs), int(count(ctx, s, reportChunkPrefix))
		if written != wantWritten || kept != wantKept {
			t.Errorf("%d chunks were written and %d are kept, want %d and %d", written, kept, wantWritten, wantKept)
		}
		if !reflect.DeepEqual(must(s.Report(ctx)), r) {
			t.Error("the report came back changed")
		}
	}
	report := fleetReport(cluster, 0)
	publish(report, 4, 4)
	if brief := must(s.BriefReport(ctx)).Status.Nodes; len(brief) != len(cluster.Nodes) || brief[0].Name == "" || brief[0].Services != nil {
		t.Errorf("the brief report has %d nodes, the first: %+v", len(brief), brief[0])
	}
	before := must(s.getOne(ctx, reportKey)).ModRevision
	if publish(fleetReport(cluster, 0), 0, 4); must(s.getOne(ctx, reportKey)).ModRevision != before {
		t.Error("an unchanged report was written")
	}
	report = withChange(report, leastPart)
	publish(report, 1, 4)

	// This is what forgetting the cluster does.
	must(s.txn(ctx, nil, clientv3.OpDelete(reportKey), clientv3.OpDelete(reportChunkPrefix, clientv3.WithPrefix())))
	publish(report, 4, 4)
	report.Status.Nodes = report.Status.Nodes[:leastPart]
	publish(report, 0, 0)
}

func BenchmarkFleet(b *testing.B) {
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) { benchmarkFleet(b.Context(), b, size) })
	}
}

func benchmarkFleet(ctx context.Context, b *testing.B, size int) {
	s := must(Open(ctx, config.Config{StateDir: b.TempDir(), Prefix: config.DefaultPrefix}))
	b.Cleanup(func() { testkit.Must(b, s.Close()) })
	cluster := fleetFile(size)
	_, _, err := s.PutCluster(ctx, cluster, PutOptions{Author: "test"})
	testkit.Must(b, err)
	l := must(s.Campaign(ctx, "one", longTTL))
	var roster []state.Change
	for _, n := range cluster.Nodes {
		roster = append(roster, member(n.Address))
	}
	testkit.Must(b, l.Record(ctx, roster...))
	measure := func(name string, once func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			once()
			for b.Loop() {
				once()
			}
		})
	}

	measure("state-after-a-write", func() {
		testkit.Must(b, l.Record(ctx, state.PutAttempt(state.Attempt{Obstacle: noise(1)})))
		must(l.Mirror().State())
		l.Mirror().Mark()
	})
	measure("read-state", func() { must(s.ReadState(ctx)) })
	measure("export", func() { must(s.ExportForBackup(ctx)) })
	measure("100-records", func() {
		var operations sync.WaitGroup
		for range 100 {
			operations.Go(func() {
				var r slipway.Record
				must(0, l.BeginRecord(ctx, &r))
				for range 6 {
					must(0, l.UpdateRecord(ctx, &r))
				}
			})
		}
		operations.Wait()
	})

	// Two equal reports that share no memory, as two passes make them.
	quiet := []Report{fleetReport(cluster, 0), fleetReport(cluster, 0)}
	measure("publish-converged", func() {
		slices.Reverse(quiet)
		testkit.Must(b, l.PublishStatus(ctx, slipway.ServerStatus{}, quiet[0]))
	})
	for i, name := range []string{"rollout", "empty"} {
		report := fleetReport(cluster, 1+11*i)
		measure("publish-"+name, func() { testkit.Must(b, l.PublishStatus(ctx, slipway.ServerStatus{}, withChange(report, 0))) })
		measure("read-brief-"+name, func() { must(s.BriefReport(ctx)) })
	}
	measure("read-whole", func() { must(s.Report(ctx)) })
}
