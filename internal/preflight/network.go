package preflight

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/dns"
	"github.com/slipway-k8s/slipway/op/parts"
)

const (
	etcdPeerPort = 2380
	kubeletPort  = 10250
	tunnelPort   = 4789
)

// port is one that a service will listen on.
type port struct {
	service service.Name
	number  uint16
	// on is zero for all of the host's addresses.
	on  netip.Addr
	udp bool
}

func portsOf(c *slipway.Cluster, n slipway.Node) []port {
	own := parts.Address(n)
	ports := []port{
		{service: service.Kubelet, number: kubeletPort},
		{service: service.Kubelet, number: kubeletOf(c, n).HealthzPort, on: parts.Loopback},
		{service: service.Rivers, number: parts.RiversPort, on: parts.Loopback},
		{service: service.NodeDNS, number: 53, on: own},
		{service: service.NodeDNS, number: 53, on: own, udp: true},
		{service: service.NodeDNS, number: dns.CachePort, on: parts.Loopback},
		{service: service.NodeDNS, number: dns.CachePort, on: parts.Loopback, udp: true},
		{service: service.NodeDNS, number: 9254, on: parts.Loopback},
	}
	if proxy := parts.Peek(c.Options.Proxy.Config, proxyChoices{}); !c.Options.Proxy.Disable {
		ports = append(ports,
			port{service: service.Proxy, number: portIn(proxy.MetricsBindAddress, 10249)},
			port{service: service.Proxy, number: portIn(proxy.HealthzBindAddress, 10256)})
	}
	if c.PodNetwork != nil {
		ports = append(ports, port{service: service.PodNetwork, number: tunnelPort, udp: true})
	}
	if n.ControlPlane {
		ports = append(ports, []port{
			{service: service.APIServer, number: parts.APIPort},
			{service: service.Etcd, number: parts.EtcdPort, on: own},
			{service: service.Etcd, number: parts.EtcdPort, on: parts.Loopback},
			{service: service.Etcd, number: etcdPeerPort, on: own},
			{service: service.Etcd, number: 2381, on: parts.Loopback},
			{service: service.Etcd, number: parts.EtcdHTTPPort, on: own},
			{service: service.EtcdRivers, number: parts.EtcdRiversPort, on: parts.Loopback},
			{service: service.ControllerManager, number: 10257},
			{service: service.Scheduler, number: 10259},
		}...)
	}
	return ports
}

func portIn(bindAddress string, usual uint16) uint16 {
	_, text, _ := net.SplitHostPort(bindAddress)
	if number, err := strconv.ParseUint(text, 10, 16); err == nil {
		return uint16(number)
	}
	return usual
}

func (p port) takenBy(l agentapi.Listener) bool {
	at := l.At.Addr()
	return !l.Ours && l.UDP == p.udp && l.At.Port() == p.number && (!p.on.IsValid() || at.IsUnspecified() || at == p.on)
}

func (s *subject) ports() {
	reported := map[uint16]bool{}
	for _, p := range portsOf(s.cluster, s.node) {
		i := slices.IndexFunc(s.Facts.Listeners, p.takenBy)
		// The tunnel's socket is the kernel's, so only the service shows that it is ours.
		if i < 0 || reported[p.number] || p.service == service.PodNetwork && s.Report.Services[p.service].State == service.Running {
			continue
		}
		reported[p.number] = true
		severity, protocol, l := Error, "tcp", s.Facts.Listeners[i]
		if p.udp {
			protocol = "udp"
		}
		if p.service == service.PodNetwork {
			severity = Warning // Nodes that share a link need no tunnel.
		}
		s.find(severity, "ports", "stop and disable what listens there, or move it to another address or port",
			"%s needs port %d/%s, but %s listens on %s", p.service, p.number, protocol, cmp.Or(l.Process, "something else"), l.At)
	}
}

// reach lays a fault between a worker and a control plane on the worker, so that it stops nothing else.
func (s *subject) reach(others map[string]*subject) {
	var peers []netip.Addr
	numbers, reasons := map[netip.Addr][]string{}, map[netip.Addr]string{}
	for _, miss := range s.Facts.Unreached {
		peer := miss.Peer.Addr()
		if numbers[peer] == nil {
			peers, reasons[peer] = append(peers, peer), miss.Reason
		}
		numbers[peer] = append(numbers[peer], strconv.Itoa(int(miss.Peer.Port())))
	}
	for _, peer := range peers {
		blamed, severity, list := s, Error, strings.Join(numbers[peer], ", ")
		switch other := others[peer.String()]; {
		case other == nil:
			severity = Warning // It was not asked, and may just be down.
		case other.Err != nil:
			continue // It has a finding of its own.
		case !other.node.ControlPlane:
			blamed = other
		}
		blamed.find(severity, "reachability", fmt.Sprintf("let TCP %s pass from %s to %s, in the routes and in every firewall on the way", list, s.node.Address, peer),
			"%s cannot reach %s on port %s: %s", s.node.Name(), peer, list, reasons[peer])
	}
}

// namesakes holds the first node that showed each boot ID and each host name.
type namesakes map[[2]string]slipway.Node

func (seen namesakes) earlier(kind, value string, n slipway.Node) (slipway.Node, bool) {
	first, found := seen[[2]string{kind, value}]
	if !found && value != "" {
		seen[[2]string{kind, value}] = n
	}
	return first, found
}

func (s *subject) names(seen namesakes) {
	for i, address := range s.node.Addresses() {
		if len(s.Facts.Addresses) > 0 && !slices.Contains(s.Facts.Addresses, address) {
			s.find(Error, "names", "give the node one of those as its "+[]string{"address", "secondary_address"}[i]+"; there must be no NAT between nodes",
				"%s is on none of the host's interfaces, which have %v", address, slices.DeleteFunc(slices.Clone(s.Facts.Addresses), netip.Addr.IsLoopback))
		}
	}
	// Containers on one kernel share a boot ID, but not their addresses.
	if first, found := seen.earlier("boot", s.Report.Host.BootID, s.node); found && slices.Contains(s.Facts.Addresses, parts.Address(first)) {
		s.find(Error, "names", "take one of the two out of the file", "%s and %s are the same machine", first.Address, s.node.Address)
	} else if first, found := seen.earlier("name", strings.ToLower(s.Facts.Hostname), s.node); found {
		s.find(Warning, "names", "run `hostnamectl set-hostname NAME` on one; Kubernetes uses the names in the file, but logs and some storage drivers do not",
			"%s and %s both call themselves %q", first.Address, s.node.Address, strings.ToLower(s.Facts.Hostname))
	}
	if len(s.Report.Host.Nameservers) == 0 && len(s.cluster.DNSServers) == 0 && s.cluster.DNSService == "" {
		s.find(Warning, "dns", "set dns_servers in the cluster file, or give the host a name server",
			"the host names no name server but at most systemd-resolved's stub, so pods will resolve only cluster names")
	}
}

func (s *subject) guards() {
	const opening = "the ports in docs/security.md, and forwarding for the pod and Service subnets"
	if s.Facts.Firewalld {
		s.find(Warning, "firewall", "allow "+opening+", or run `systemctl disable --now firewalld`", "firewalld is running, and by default blocks traffic between nodes and pods")
	}
	if s.Facts.UFW {
		s.find(Warning, "firewall", "allow "+opening+", or run `ufw disable`", "ufw is on, and by default blocks traffic between nodes and pods")
	}
	if s.Facts.SELinuxEnforcing {
		s.find(Warning, "selinux", "if a service is denied, run `setenforce 0` and set SELINUX=permissive in /etc/selinux/config", "SELinux is enforcing, and Slipway brings no policy for it")
	}
}
