package localproxy

import (
	"context"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op/plan"
)

// model is a cluster's store, and a host that does as it is told.
type model struct {
	agentapi.Node
	plan.Authority
	t        *testing.T
	stored   *state.State
	notebook notebook
	seen     sight
	specs    map[service.Name]service.Spec
}

func newModel(t *testing.T) *model {
	m := &model{t: t, specs: map[service.Name]service.Spec{}}
	m.stored = &state.State{
		Generation: 1, Trust: state.Trust{CAs: map[service.CA]state.CA{service.CAKubernetes: {PEM: "ca", KeyID: "01"}}},
		Cluster: &slipway.Cluster{Name: "demo", ServiceSubnet: "10.96.0.0/16", Nodes: []slipway.Node{{Address: "192.0.2.1", ControlPlane: true}}},
	}
	m.stored.Cluster.Options.Proxy.Disable = true
	m.stored.Cluster.Options.Proxy.Config = slipway.ComponentConfig(`{"mode":"nftables","detectLocalMode":"NodeCIDR"}`)
	v, err := plan.NewView(plan.Input{State: m.stored})
	testkit.Must(t, err)
	m.stored.Settings = map[int64]state.Settings{1: v.Wanted}
	m.seen = sight{now: time.Unix(1e9, 0), report: &agentapi.Report{Claimed: true, Host: agentapi.Host{Arch: "amd64"}, Services: map[service.Name]service.Status{}}}
	return m
}

// settle runs rounds until nothing is ready, and returns the reasons of what it did and what is left.
func (m *model) settle() (reasons, left string) {
	m.t.Helper()
	world := plan.World{Store: &m.notebook, Nodes: modelNodes{m}, Authority: m, Programs: m}
	for range 10 {
		p, err := decide(m.stored, m.notebook.read(), m.seen)
		testkit.Must(m.t, err)
		ready := slices.DeleteFunc(slices.Clone(p.Operations), func(o plan.Operation) bool { return !o.Ready() })
		if len(ready) == 0 {
			return reasons, strings.Join(outstanding(new(plan.Scheduler).Describe(p)), "\n")
		}
		for _, o := range ready {
			reasons += o.Summary + ": " + o.Reason + "\n"
			for _, step := range o.Steps {
				testkit.Must(m.t, step.Run(m.t.Context(), world))
			}
		}
	}
	m.t.Fatalf("it does not settle:\n%s", reasons)
	return "", ""
}

func (m *model) files(name service.Name) (text string) {
	for _, f := range m.specs[name].Files {
		text += f.Content
	}
	return text
}

type modelNodes struct{ *model }

func (n modelNodes) Node(string) agentapi.Node { return n.model }

func (*model) Fetch(context.Context, slipway.Artifacts, release.Program) (string, error) {
	return strings.Repeat("0", 64), nil
}

func (m *model) Deliver(_ context.Context, order delivery.Order, _ func(string)) error {
	for _, p := range order.Programs {
		m.seen.report.Programs = append(m.seen.report.Programs, p.Path())
	}
	return nil
}

func (*model) NewKeys(context.Context, []string) (map[string][]byte, error) {
	return map[string][]byte{}, nil
}

func (*model) Sign(context.Context, service.CA, service.Identity, []byte, time.Duration) ([]byte, error) {
	return []byte("signed"), nil
}

func (*model) Await(context.Context, agentapi.Await) error { return nil }

func (m *model) Ensure(_ context.Context, request agentapi.Ensure) error {
	spec := request.Spec
	status := m.seen.report.Services[spec.Name]
	status.Generation, status.Hashes, status.State, status.Healthy = spec.Generation, spec.Hashes(), service.Running, true
	for _, c := range spec.Certificates {
		if request.Issued[c.Path] != nil {
			status.Certificates = []service.CertificateStatus{{Path: c.Path, Identity: c.Identity, AuthorityKeyID: "01", NotBefore: m.seen.now, NotAfter: m.seen.now.AddDate(0, 0, 730)}}
		}
	}
	m.specs[spec.Name], m.seen.report.Services[spec.Name] = spec, status
	return nil
}

func (m *model) Confirm(_ context.Context, name service.Name, _ string) error {
	status := m.seen.report.Services[name]
	status.Proven, status.Confirmed = status.Generation, true
	m.seen.report.Services[name] = status
	return nil
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestFollowsTheCluster(t *testing.T) {
	m := newModel(t)
	m.seen.dnsPortTaken = "address already in use"
	_, left := m.settle()
	wantText(t, left, "install node-dns on localhost", "port 53 to be free")
	wantText(t, m.files(service.Proxy), "nftables", `"localhost"`)
	if strings.Contains(m.files(service.Proxy), "NodeCIDR") {
		t.Error("kube-proxy would wait for a Node's pod range")
	}

	m.seen.dnsPortTaken, m.seen.report.Host.Nameservers = "", []string{localAddress, "192.0.2.53"}
	m.settle()
	wantText(t, m.files(service.NodeDNS), "bind 127.0.0.1\n", "forward . 10.96.0.10 ", "forward . 192.0.2.53\n")

	m.stored.Cluster.Nodes = []slipway.Node{{Address: "192.0.2.2", ControlPlane: true}, {Address: "192.0.2.3"}}
	m.settle()
	if config := m.files(service.Rivers); !strings.Contains(config, "192.0.2.2:6443") || strings.Count(config, ":6443") != 1 {
		t.Errorf("rivers has:\n%s", config)
	}

	m.seen.now, m.stored.Paused = m.seen.now.AddDate(1, 6, 0), true
	_, left = m.settle()
	wantText(t, left, "ckecli resume")
	m.stored.Paused = false
	reasons, left := m.settle()
	wantText(t, reasons, "kube-proxy.crt has passed two thirds of its life")
	if left != "" {
		t.Errorf("left: %s", left)
	}
}

func TestRefusesAHostThatTheFileLists(t *testing.T) {
	st := newModel(t).stored
	own := func(address string) []net.Addr { return []net.Addr{&net.IPNet{IP: net.ParseIP(address)}} }
	testkit.Must(t, refuseListed(st, own("192.0.2.9")))
	testkit.WantError(t, refuseListed(st, own("192.0.2.1")), "this host is the cluster's node 192.0.2.1")
}

func TestSaysWhatTheHostLacks(t *testing.T) {
	m := newModel(t)
	m.stored.Roster = map[string]state.Member{"192.0.2.1": {PodSubnet: netip.MustParsePrefix("10.244.0.0/24")}}
	wantText(t, strings.Join(hostLacks(m.stored, m.seen, false), "\n"), "ip route add 10.244.0.0/24 via 192.0.2.1", "nameserver 127.0.0.1")
	m.seen.report.Host.Nameservers = []string{localAddress}
	wantText(t, strings.Join(hostLacks(m.stored, m.seen, true), "\n"), "names outside the cluster do not resolve")
	m.stored.Cluster.DNSServers = []string{"192.0.2.53"}
	if lacks := hostLacks(m.stored, m.seen, true); len(lacks) > 0 {
		t.Errorf("it lacks %q", lacks)
	}
}

func TestRefusesBadSettings(t *testing.T) {
	absent := "--config=" + filepath.Join(t.TempDir(), "absent.yml") // So that no case can get as far as the host.
	for flag, words := range map[string]string{
		"--interval=0s": "--interval must be positive", "--logformat=xml": "use plain, logfmt or json", "start": "unknown command", absent: "no such file",
	} {
		var stderr strings.Builder
		if code := Run(t.Context(), []string{absent, flag}, &stderr, &stderr); code != 1 {
			t.Errorf("%s: the exit code is %d", flag, code)
		}
		wantText(t, stderr.String(), words)
	}
}

func TestARenewalWaitsForVault(t *testing.T) {
	m := newModel(t)
	m.settle()
	m.seen.now, m.seen.authorityOutage = m.seen.now.AddDate(1, 6, 0), "Vault is sealed"
	reasons, left := m.settle()
	wantText(t, left, "waits for a certificate: Vault is sealed")
	if reasons != "" {
		t.Errorf("it tried: %s", reasons)
	}
}

func TestTellsCKEsLocalProxyFromANode(t *testing.T) {
	occupied := func(containers ...string) error {
		return refuseOccupied(&agentapi.Report{Occupant: "evidence", ContainersOfCKE: containers})
	}
	testkit.Must(t, refuseOccupied(&agentapi.Report{}))
	testkit.WantError(t, occupied("cke-unbound", "kube-proxy"), "stop CKE's cke-localproxy", "`docker rm -f cke-unbound kube-proxy`")
	testkit.WantError(t, occupied("kube-proxy", "kubelet"), "is a node")
	testkit.WantError(t, occupied(), "is a node")
}
