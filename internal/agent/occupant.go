package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// occupant gives the evidence that another installer's Kubernetes lives on an unclaimed machine, or is empty.
// Slipway uses the same paths as CKE and kubeadm, so it would overwrite that cluster's keys.
func (m *machine) occupant() string {
	if records, _ := m.records(); len(records) > 0 {
		return "" // The files are Slipway's, and someone has deleted the claim on purpose.
	}
	if names := m.containersOfCKE(); len(names) > 0 {
		return fmt.Sprintf("it has CKE's Docker container %q; Slipway cannot take over from CKE", names[0])
	}
	for _, path := range []string{
		"/etc/kubernetes/pki/ca.crt", "/etc/kubernetes/kubelet.conf", "/etc/kubernetes/kubelet/kubeconfig", "/etc/etcd/pki/peer.key",
	} {
		if m.exists(path) {
			return path + " exists"
		}
	}
	const kubeletPort, listening = 10250, "0A"
	for line := range strings.Lines(m.read("/proc/net/tcp") + m.read("/proc/net/tcp6")) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] == listening && strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", kubeletPort)) {
			return fmt.Sprintf("a kubelet listens on port %d", kubeletPort)
		}
	}
	return ""
}

// containersOfCKE names CKE's containers, running or not. It reads Docker's files,
// since a call would start a Docker that is stopped.
func (m *machine) containersOfCKE() (names []string) {
	var daemon struct {
		DataRoot string `json:"data-root"`
	}
	_ = json.Unmarshal([]byte(m.read("/etc/docker/daemon.json")), &daemon) // Most machines have no such file.
	dir := cmp.Or(daemon.DataRoot, "/var/lib/docker") + "/containers/"
	ids, _ := m.list(dir)
	for _, id := range ids {
		var container struct {
			Name   string
			Config struct{ Labels map[string]string }
		}
		if json.Unmarshal([]byte(m.read(dir+id+"/config.v2.json")), &container) == nil && container.Config.Labels["com.cybozu.cke"] != "" {
			names = append(names, cmp.Or(strings.TrimPrefix(container.Name, "/"), id))
		}
	}
	return names
}
