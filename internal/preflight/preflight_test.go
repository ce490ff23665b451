package preflight

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/parts"
)

const cp1, cp2, w1 = "192.0.2.1", "192.0.2.2", "192.0.2.3"

type world struct {
	*slipway.Cluster
	hosts map[string]Host
	// facts and report are those of cp1.
	facts  *agentapi.Facts
	report *agentapi.Report
}

func healthy() world {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	w := world{hosts: map[string]Host{}, Cluster: &slipway.Cluster{PodNetwork: &slipway.PodNetwork{}, Nodes: []slipway.Node{
		{Address: cp1, Hostname: "cp1", ControlPlane: true}, {Address: cp2, Hostname: "cp2", ControlPlane: true}, {Address: w1, Hostname: "w1"},
	}}}
	for _, n := range w.Nodes {
		w.hosts[n.Address] = Host{
			Asked: now, Answered: now,
			Report: &agentapi.Report{Host: agentapi.Host{BootID: n.Hostname, CgroupV2: true, Nameservers: []string{"192.0.2.53"}}},
			Facts: &agentapi.Facts{
				Clock: now, Hostname: n.Hostname, Addresses: []netip.Addr{parts.Address(n)}, SystemdVersion: 257,
				Controllers: []string{"cpu", "cpuset", "memory", "pids"}, MemoryBytes: 4 * gib,
			},
		}
	}
	w.facts, w.report = w.hosts[cp1].Facts, w.hosts[cp1].Report
	return w
}

func (w world) listen(at string, l agentapi.Listener) {
	l.At = netip.MustParseAddrPort(at)
	w.facts.Listeners = append(w.facts.Listeners, l)
}

func (w world) miss(peer string) {
	w.facts.Unreached = append(w.facts.Unreached, agentapi.Miss{Peer: netip.MustParseAddrPort(peer), Reason: "no answer"})
}

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(world)
		// want begins the one finding, or is empty for none.
		want string
	}{
		"healthy":     {func(world) {}, ""},
		"no sudo":     {func(w world) { w.hosts[w1] = Host{Err: errors.New("sudo wants a password: add a line")} }, "w1 error access: sudo wants a password; add a line"},
		"occupied":    {func(w world) { w.report.Occupant = "a kubelet listens" }, "cp1 error access: another Kubernetes"},
		"no systemd":  {func(w world) { w.facts.SystemdFault = "no such socket" }, "cp1 error systemd: systemd does not answer"},
		"old systemd": {func(w world) { w.facts.SystemdVersion = 239 }, "cp1 error systemd"},
		"swap":        {func(w world) { w.facts.Swap = true }, ""},
		"swap that the user forbids": {func(w world) {
			w.facts.Swap, w.Options.Kubelet.Config = true, []byte(`{"failSwapOn":true}`)
		}, "cp1 error swap"},
		"no memory cgroup":  {func(w world) { w.facts.Controllers = []string{"cpu", "cpuset", "pids"} }, "cp1 error cgroups: the kubelet needs cgroup controllers that are off: memory;"},
		"cgroup v1":         {func(w world) { w.report.Host.CgroupV2, w.KubernetesVersion = false, "1.35" }, "cp1 error cgroups: the host has cgroup v1"},
		"cgroup v1 on 1.34": {func(w world) { w.report.Host.CgroupV2, w.KubernetesVersion = false, "1.34" }, ""},
		"cgroup v1, allowed": {func(w world) {
			w.report.Host.CgroupV2, w.Options.Kubelet.Config = false, []byte(`{"failCgroupV1":false}`)
		}, ""},
		"module": {func(w world) { w.facts.MissingModules = []string{"br_netfilter"} }, "cp1 error modules"},
		"one full disk": {func(w world) {
			w.facts.Folders = []agentapi.Folder{{Path: service.ProgramRoot, FreeBytes: 300 * mib}, {Path: kubeletDir, FreeBytes: 300 * mib}}
		}, "cp1 error disk: /opt/slipway has 300 MiB free"},
		"a member's full disk": {func(w world) {
			w.report.Claimed, w.facts.Folders = true, []agentapi.Folder{{Path: kubeletDir}}
		}, "cp1 warning disk"},
		"read-only":     {func(w world) { w.facts.Folders = []agentapi.Folder{{Path: pluginDir, ReadOnly: true}} }, "cp1 error mounts"},
		"little memory": {func(w world) { w.facts.MemoryBytes = 480 * mib }, "cp1 error memory: the host has 480 MiB"},
		"dnsmasq":       {func(w world) { w.listen("0.0.0.0:53", agentapi.Listener{UDP: true, Process: "dnsmasq"}) }, "cp1 error ports: node-dns needs port 53/udp, but dnsmasq"},
		"resolved":      {func(w world) { w.listen("127.0.0.53:53", agentapi.Listener{UDP: true}) }, ""},
		"our own ports": {func(w world) {
			w.listen("[::]:6443", agentapi.Listener{Ours: true})
			w.listen("0.0.0.0:4789", agentapi.Listener{UDP: true})
			w.report.Services = map[service.Name]service.Status{service.PodNetwork: {State: service.Running}}
		}, ""},
		"etcd is walled off":  {func(w world) { w.miss(cp2 + ":2379"); w.miss(cp2 + ":2380") }, "cp1 error reachability: cp1 cannot reach 192.0.2.2 on port 2379, 2380"},
		"a worker is":         {func(w world) { w.miss(w1 + ":10250") }, "w1 error reachability"},
		"a peer is down":      {func(w world) { w.miss(cp2 + ":2380"); w.hosts[cp2] = Host{Err: errors.New("off")} }, "cp2 error access"},
		"a peer is not asked": {func(w world) { w.miss(cp2 + ":2380"); delete(w.hosts, cp2) }, "cp1 warning reachability"},
		"ten minutes behind":  {func(w world) { w.facts.Clock = w.facts.Clock.Add(-10 * time.Minute) }, "cp1 error clock: the clock is 10m0s behind"},
		"seconds ahead":       {func(w world) { w.facts.Clock = w.facts.Clock.Add(5 * time.Second) }, "cp1 warning clock: the clock is 5s ahead"},
		"a slow answer is no skew": {func(w world) {
			host := w.hosts[cp1]
			host.Answered = host.Asked.Add(30 * time.Second)
			w.hosts[cp1] = host
		}, ""},
		"NAT":       {func(w world) { w.facts.Addresses = []netip.Addr{netip.MustParseAddr("10.0.0.5")} }, "cp1 error names: 192.0.2.1 is on none"},
		"namesakes": {func(w world) { w.facts.Hostname = "W1" }, `w1 warning names: 192.0.2.1 and 192.0.2.3 both call themselves "w1"`},
		"listed twice": {func(w world) {
			w.facts.Addresses = append(w.facts.Addresses, netip.MustParseAddr(w1))
			w.hosts[w1] = w.hosts[cp1]
		}, "w1 error names: 192.0.2.1 and 192.0.2.3 are the same machine"},
		"no resolver":  {func(w world) { w.report.Host.Nameservers = nil }, "cp1 warning dns"},
		"firewalld":    {func(w world) { w.facts.Firewalld = true }, "cp1 warning firewall: firewalld"},
		"ufw":          {func(w world) { w.facts.UFW = true }, "cp1 warning firewall: ufw"},
		"SELinux":      {func(w world) { w.facts.SELinuxEnforcing = true }, "cp1 warning selinux"},
		"no CRI":       {func(w world) { w.facts.Runtime = &agentapi.HostRuntime{LacksCRI: true} }, "cp1 error runtime"},
		"containerd 1": {func(w world) { w.facts.Runtime = &agentapi.HostRuntime{UntoldDriver: "cgroupfs"} }, ""},
		"containerd 1 and a chosen driver": {func(w world) {
			w.facts.Runtime, w.Options.Kubelet.Config = &agentapi.HostRuntime{UntoldDriver: "cgroupfs"}, []byte(`{"cgroupDriver":"systemd"}`)
		}, "cp1 error runtime: the host's containerd 1"},
		"drivers agree": {func(w world) {
			w.facts.Runtime, w.Options.Kubelet.Config = &agentapi.HostRuntime{UntoldDriver: "systemd"}, []byte(`{"cgroupDriver":"systemd"}`)
		}, ""},
		"CNI elsewhere": {func(w world) { w.facts.Runtime = &agentapi.HostRuntime{StrayPluginDir: "/cni"} }, "cp1 error runtime: the host's containerd looks"},
	} {
		w := healthy()
		c.edit(w)
		var got []string
		for _, f := range Judge(w.Cluster, w.hosts) {
			got = append(got, fmt.Sprintf("%s %s %s: %s; %s", f.Node, f.Severity, f.Check, f.Problem, f.Remedy))
		}
		if len(got) != min(len(c.want), 1) || !strings.HasPrefix(strings.Join(got, ""), c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestConnectionsGrowWithTheNodes(t *testing.T) {
	const planes, workers = 3, 1000
	var c slipway.Cluster
	for i := range planes + workers {
		c.Nodes = append(c.Nodes, slipway.Node{Address: fmt.Sprintf("10.0.%d.%d", i/250, 1+i%250), ControlPlane: i < planes})
	}
	connections, tried := 0, map[netip.Addr]bool{}
	for _, survey := range Surveys(&c, c.Nodes) {
		connections += len(survey.Peers)
		for _, peer := range survey.Peers {
			tried[peer.Addr()] = true
		}
	}
	if want := workers*(planes+1) + planes*(planes-1)*5; connections != want || len(tried) != len(c.Nodes) {
		t.Errorf("%d connections try %d nodes, want %d for all", connections, len(tried), want)
	}
}
