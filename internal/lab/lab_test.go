package lab

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

func TestHostsAreDealtOverSubnets(t *testing.T) {
	got, err := planHosts(Options{ControlPlanes: 3, Workers: 1, Spare: 1, Subnets: 2})
	want := []Host{
		{"cp1", "172.30.1.11", ControlPlane, ""}, {"cp2", "172.30.2.12", ControlPlane, ""}, {"cp3", "172.30.1.13", ControlPlane, ""},
		{"w1", "172.30.2.101", Worker, ""}, {"s1", "172.30.1.201", Spare, ""},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestIPFamilies(t *testing.T) {
	for family, want := range map[IPFamily]Host{
		IPv6:      {"w1", "fd00:172:30:2::101", Worker, ""},
		DualStack: {"w1", "172.30.2.101", Worker, "fd00:172:30:2::101"},
	} {
		got, err := planHosts(Options{ControlPlanes: 1, Workers: 1, Subnets: 2, IPFamily: family})
		if err != nil || got[1] != want || got[1].bridge() != "subnet2" {
			t.Errorf("%s: got %v, %v", family, got, err)
		}
	}
}

func TestBadOptionsAreAllReported(t *testing.T) {
	t.Setenv("CKE_CACHE_DIR", "/"+strings.Repeat("x", maxDirLength))
	_, err := describe(Options{Name: "a", Workers: -1, Spare: 51, Subnets: 9, IPFamily: "6", KubernetesVersion: "../1"})
	for _, want := range []string{"--control-planes", "--workers", "--spare", "--subnets", "--ip-family", "--kubernetes-version", "CKE_CACHE_DIR", "cke-lab"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error does not mention %s: %v", want, err)
		}
	}
}

func TestNamesCannotLeaveTheCache(t *testing.T) {
	for _, name := range []string{".", "..", "a/b", "-a", "a\n", strings.Repeat("a", 33)} {
		if l, err := locate(name); err == nil {
			t.Errorf("%q was accepted as %s", name, l.Dir)
		}
	}
}

func TestFiles(t *testing.T) {
	t.Setenv("CKE_CACHE_DIR", t.TempDir())
	if _, err := Open("no", "cke-lab"); !errors.Is(err, ErrNotUp) {
		t.Fatalf("opening a missing lab: %v", err)
	}
	l, err := locate("no")
	if err != nil {
		t.Fatal(err)
	}
	l.Hosts, err = planHosts(Options{ControlPlanes: 1, Workers: 1, Spare: 1, Subnets: 1})
	l.APIEndpoint, l.Artifacts = netip.MustParseAddrPort("127.0.0.1:4000"), `/odd: "folder" #1`
	if err := errors.Join(err, os.MkdirAll(l.Dir, 0o755), l.writeFiles()); err != nil {
		t.Fatal(err)
	}

	type node struct {
		Hostname     string
		ControlPlane bool `yaml:"control_plane"`
	}
	var cluster struct {
		Name      string
		Artifacts struct{ Directory string }
		Nodes     []node
	}
	text, err := os.ReadFile(l.Path(ClusterFile))
	if err := errors.Join(err, yaml.Unmarshal(text, &cluster)); err != nil {
		t.Fatal(err)
	}
	if cluster.Name != "no" || cluster.Artifacts.Directory != l.Artifacts || !cmp.Equal(cluster.Nodes, []node{{"cp1", true}, {"w1", false}}) {
		t.Errorf("cluster.yml reads as %+v", cluster)
	}

	opened, err := Open("no", "cke-lab")
	if err != nil || !cmp.Equal(opened.Hosts, l.Hosts) || opened.APIEndpoint != l.APIEndpoint {
		t.Errorf("Open = %+v, %v", opened, err)
	}
	if err := os.WriteFile(l.Path(recordFile), []byte(`{"version": 2}`), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := Open("no", "cke-lab"); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("opening a newer format: %v", err)
	}
}

func TestCommandEnv(t *testing.T) {
	l := Lab{Dir: "/lab"}
	got := l.commandEnv([]string{"A=b", "KUBECONFIG=/production", "SSH_AUTH_SOCK=/agent", "https_proxy=x", "HTTP_PROXY=x", "GOPROXY=off"})
	want := []string{"A=b", "GOPROXY=off", "CKE_STATE_DIR=/lab/state", "CKE_CONFIG=/lab/config.yml", "KUBECONFIG=/lab/kubeconfig"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestForwardSkipsRefusalsAndPassesHalfCloses(t *testing.T) {
	listen := func(handle func(net.Conn)) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		go serve(listener, handle)
		return listener.Addr().String()
	}
	const refusing = "127.0.0.1:0"
	if dialFirst([]string{refusing, refusing}) != nil {
		t.Error("connected to nothing")
	}
	upper := listen(func(conn net.Conn) {
		text, _ := io.ReadAll(conn)
		_, _ = io.WriteString(conn, strings.ToUpper(string(text)))
	})
	client := dialFirst([]string{listen(func(conn net.Conn) { forward(conn, []string{refusing, upper}) })})
	if client == nil {
		t.Fatal("no connection")
	}
	_, errWrite := io.WriteString(client, "hello")
	errClose := client.CloseWrite()
	got, errRead := io.ReadAll(client)
	if err := errors.Join(errWrite, errClose, errRead, client.Close()); err != nil || string(got) != "HELLO" {
		t.Errorf("got %q, %v", got, err)
	}
}
