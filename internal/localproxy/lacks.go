package localproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/dns"
)

const (
	cacheAddress = localAddress + ":53"
	probeLimit   = 3 * time.Second
	routesShown  = 5
)

// portTaken says why nothing could listen at the address, or is empty.
func portTaken(address string) string {
	udp, err := net.ListenPacket("udp", address)
	if err != nil {
		return err.Error()
	}
	_ = udp.Close()
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return err.Error()
	}
	_ = tcp.Close()
	return ""
}

// findDNSService asks the cache for the address of dns_service, which spares this program a login to Kubernetes.
func findDNSService(ctx context.Context, c *slipway.Cluster, cacheIsUp bool) observed.Kube {
	if c.DNSService == "" {
		return observed.Kube{}
	}
	if !cacheIsUp {
		return observed.Kube{Unknown: "the DNS cache is not up"}
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, cacheAddress)
	}}
	namespace, name, _ := strings.Cut(c.DNSService, "/")
	family := "ip4"
	if dns.ClusterAddress(c).Is6() {
		family = "ip6"
	}
	found, err := resolver.LookupNetIP(ctx, family, fmt.Sprintf("%s.%s.svc.%s.", name, namespace, strings.TrimSuffix(c.ClusterDomain(), ".")))
	if answer, ok := errors.AsType[*net.DNSError](err); err != nil && (!ok || !answer.IsNotFound) {
		return observed.Kube{Unknown: err.Error()}
	}
	if len(found) != 1 { // Absent, or headless: as on a node, only a cluster IP will do.
		return observed.Kube{}
	}
	return observed.Kube{UpstreamDNS: found[0].Unmap().String()}
}

// reachClusterDNS reports whether a connection gets through kube-proxy's rules to a pod. A default route would prove nothing.
func reachClusterDNS(ctx context.Context, c *slipway.Cluster) bool {
	conn, err := (&net.Dialer{Timeout: probeLimit}).DialContext(ctx, "tcp", net.JoinHostPort(dns.ClusterAddress(c).String(), "53"))
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// hostLacks lists what the host's owner has to provide, once the services run.
func hostLacks(st *state.State, seen sight, reachesPods bool) (lacks []string) {
	if !reachesPods {
		lacks = append(lacks, fmt.Sprintf("cluster DNS at %s does not answer; unless `ckecli status` shows it down, this host lacks a route to the pods%s",
			dns.ClusterAddress(st.Cluster), routeAdvice(st)))
	}
	servers := seen.report.Host.Nameservers
	if !slices.Contains(servers, localAddress) {
		lacks = append(lacks, "this host does not ask the DNS cache; make `nameserver 127.0.0.1` the first line of /etc/resolv.conf")
	} else if len(servers) == 1 && len(st.Cluster.DNSServers) == 0 && seen.kube.UpstreamDNS == "" {
		lacks = append(lacks, "names outside the cluster do not resolve; add a second nameserver to /etc/resolv.conf, or dns_servers to the cluster file")
	}
	return lacks
}

func routeAdvice(st *state.State) string {
	var commands []string
	for _, address := range slices.Sorted(maps.Keys(st.Roster)) {
		member := st.Roster[address]
		if !member.PodSubnet.IsValid() {
			continue
		}
		command := fmt.Sprintf("ip route add %s via %s", member.PodSubnet, address)
		if member.SecondaryPodSubnet.IsValid() {
			command += fmt.Sprintf("; ip route add %s via %s", member.SecondaryPodSubnet, member.SecondaryAddress)
		}
		commands = append(commands, command)
	}
	if len(commands) == 0 {
		return ""
	}
	if more := len(commands) - routesShown; more > 0 {
		commands = append(commands[:routesShown], fmt.Sprintf("and the same for %d more nodes", more))
	}
	return "; on the nodes' link, run: " + strings.Join(commands, "; ")
}
