package bootstrap

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/lab"
)

// The Service range is that of the lab's cluster.yml.
const (
	serviceSubnet = "10.96.0.0/16"
	apiServiceIP  = "10.96.0.1"
	dnsServiceIP  = "10.96.0.10"
)

// verify checks, off the clock, that the cluster is a real one.
func (t *trial) verify(ctx context.Context) error {
	if err := soon(ctx, condition{"etcd has three voting members", t.checkEtcd}); err != nil {
		return err
	}
	return t.verifyDNS(ctx, t.members())
}

func soon(ctx context.Context, c condition) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return c.await(ctx)
}

// checkEtcd reads the members' metrics, which every side serves on the same port and without a login.
func (t *trial) checkEtcd(ctx context.Context) error {
	var metrics []string
	for _, h := range t.hosts(lab.ControlPlane) {
		text, err := t.shell(ctx, h, nil, "curl -fsS http://127.0.0.1:2381/metrics")
		if err != nil {
			return err
		}
		metrics = append(metrics, string(text))
	}
	return checkMembers(metrics)
}

var activePeer = regexp.MustCompile(`(?m)^etcd_network_active_peers\{.*\} 1$`)

// checkMembers wants the metrics to be those of all the members of one etcd.
func checkMembers(metrics []string) error {
	leaders := 0
	for i, text := range metrics {
		lines := strings.Split(text, "\n")
		if !slices.Contains(lines, "etcd_server_has_leader 1") || !slices.Contains(lines, "etcd_server_is_learner 0") {
			return fmt.Errorf("member %d is a learner, or has no leader", i+1)
		}
		if peers := len(activePeer.FindAllString(text, -1)); peers != len(metrics)-1 {
			return fmt.Errorf("member %d has %d peers", i+1, peers)
		}
		if slices.Contains(lines, "etcd_server_is_leader 1") {
			leaders++
		}
	}
	if leaders != 1 {
		return fmt.Errorf("there are %d leaders", leaders)
	}
	return nil
}

// verifyDNS asks the cluster DNS Service from each host, which also takes kube-proxy and the pod network.
func (t *trial) verifyDNS(ctx context.Context, hosts []lab.Host) error {
	return each(ctx, hosts, func(ctx context.Context, h lab.Host) error {
		return soon(ctx, condition{"cluster DNS answers", func(ctx context.Context) error {
			answer, err := t.shell(ctx, h, nil, `busybox nslookup -type=a kubernetes.default.svc.cluster.local "$1"`, dnsServiceIP)
			if err == nil && !slices.Contains(strings.Fields(string(answer)), apiServiceIP) {
				return fmt.Errorf("the answer lacks %s: %s", apiServiceIP, answer)
			}
			return err
		}})
	})
}
