package dashboard

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

const year = 365 * 24 * time.Hour

// sampleCluster has three control planes, cp1 to cp3, and the workers w1 and up.
func sampleCluster(size int) *slipway.Cluster {
	c := &slipway.Cluster{Name: "sample"}
	for i := range size {
		n := slipway.Node{Address: fmt.Sprintf("10.0.%d.%d", i/250, i%250+1), Hostname: fmt.Sprint("w", i-2), ControlPlane: i < 3}
		if n.ControlPlane {
			n.Hostname = fmt.Sprint("cp", i+1)
		}
		c.Nodes = append(c.Nodes, n)
	}
	return c
}

// sample is a status that a test edits.
type sample struct{ slipway.ClusterStatus }

func healthy(c *slipway.Cluster) *sample {
	now := time.Now().UTC().Truncate(time.Hour)
	s := &sample{slipway.ClusterStatus{
		Name: c.Name, ObservedGeneration: 1, State: slipway.Managed, Converged: true, Ready: true, TaskSummary: "converged",
		CurrentVersion: &slipway.VersionAvailability{Version: "1.35.4"}, Etcd: slipway.EtcdStatus{Healthy: true},
		Kubernetes: slipway.KubernetesStatus{ControlPlaneReady: true, ReadyNodes: len(c.Nodes)}, CertificatesDue: now.Add(year),
		Conditions: []slipway.Condition{
			{Type: slipway.ConditionAvailable, Status: slipway.ConditionTrue, Message: fmt.Sprintf("%d of %[1]d nodes are Ready", len(c.Nodes))},
			{Type: slipway.ConditionProgressing}, {Type: slipway.ConditionFailing}, {Type: slipway.ConditionMigrating},
		},
	}}
	for i := range s.Conditions {
		if s.Conditions[i].Reason, s.Conditions[i].LastTransitionTime = "AsExpected", now.Add(-5*time.Hour); i > 0 {
			s.Conditions[i].Status = slipway.ConditionFalse
		}
	}
	for i, n := range c.Nodes {
		node := slipway.NodeStatus{
			Address: n.Address, Name: n.Name(), ControlPlane: n.ControlPlane, SSHConnected: true, Registered: true, Ready: true,
			State: slipway.Managed, Labels: map[string]string{"kubernetes.io/hostname": n.Name(), "topology.kubernetes.io/zone": fmt.Sprint("rack", i/40)},
		}
		for _, column := range knownColumns {
			if n.ControlPlane || !slices.Contains(controlPlaneServices, column.Name) {
				node.Services = append(node.Services, slipway.ServiceStatus{
					Name: string(column.Name), Running: true, Healthy: true, Version: "1.35.4", CurrentGeneration: 1,
				})
			}
		}
		node.Services[0].Certificates = []slipway.CertificateStatus{{Path: "/etc/kubernetes/pki/kubelet.crt", RenewAt: now.Add(year), Expires: now.Add(2 * year)}}
		s.Nodes = append(s.Nodes, node)
		if n.ControlPlane {
			s.Etcd.Members = append(s.Etcd.Members, slipway.EtcdMember{Address: n.Address, Started: true, Leader: i == 0, InSync: true, Version: "3.6.5"})
		}
	}
	return s
}

func (s *sample) node(name string) *slipway.NodeStatus {
	return &s.Nodes[slices.IndexFunc(s.Nodes, func(n slipway.NodeStatus) bool { return n.Name == name })]
}

func (s *sample) set(kind slipway.ConditionType, status slipway.ConditionStatus, reason, message string) {
	c := &s.Conditions[slices.IndexFunc(s.Conditions, func(c slipway.Condition) bool { return c.Type == kind })]
	c.Status, c.Reason, c.Message = status, reason, message
}

func (s *sample) add(d slipway.Difference) {
	d.ID = fmt.Sprint(d.Operation, "/", d.Node)
	s.Plan, s.Converged = append(s.Plan, d), s.Converged && !d.Outstanding()
}

func (s *sample) switchOff(name string) *sample {
	n := s.node(name)
	n.SSHConnected, n.Ready, n.Services, n.Unknown = false, false, nil, "dial tcp "+n.Address+":22: no route to host"
	s.Kubernetes.ReadyNodes--
	s.add(slipway.Difference{Operation: connectOperation, Summary: "connect to " + name, Node: n.Address, State: slipway.DifferenceFailed, Error: n.Unknown})
	s.set(slipway.ConditionAvailable, slipway.ConditionTrue, "AsExpected", fmt.Sprintf("%d of %d nodes are Ready", s.Kubernetes.ReadyNodes, len(s.Nodes)))
	s.set(slipway.ConditionFailing, slipway.ConditionTrue, "NodeUnreachable", "connect to "+name+": "+n.Unknown)
	return s
}

// upgrade has moved the kubelets of so many nodes, and is at work on the next few.
func (s *sample) upgrade(moved, running int) *sample {
	for i := range s.Nodes {
		n := &s.Nodes[i]
		d := slipway.Difference{
			Operation: "kubelet-restart", Summary: "update kubelet on " + n.Name, Node: n.Address, Service: "kubelet",
			Reason: "version 1.35.4, wanted 1.36.1", State: slipway.DifferenceWaiting, WaitsFor: "its turn",
		}
		if i < moved {
			n.Services[0].Version = "1.36.1"
			continue
		} else if i < moved+running {
			d.State, d.WaitsFor, d.Step = slipway.DifferenceRunning, "", "await-healthy"
		}
		s.add(d)
	}
	s.TargetVersion, s.TaskSummary = &slipway.VersionAvailability{Version: "1.36.1", UpdatedReplicas: moved}, s.Plan[0].Summary+" (running)"
	s.set(slipway.ConditionProgressing, slipway.ConditionTrue, "Converging", s.TaskSummary)
	s.set(slipway.ConditionMigrating, slipway.ConditionTrue, "VersionChange", "Kubernetes from 1.35.4 to 1.36.1: the step to 1.36.1 is under way")
	return s
}

func sampleTrust(t testing.TB, life time.Duration) state.Trust {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	testkit.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(life), IsCA: true, BasicConstraintsValid: true, SubjectKeyId: []byte{0xab}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testkit.Must(t, err)
	ca := state.CA{PEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), KeyID: "ab"}
	return state.Trust{CAs: map[service.CA]state.CA{"kubernetes": ca, "server": ca}}
}
