package server

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slipway-k8s/slipway"
)

func BenchmarkCollectCluster(b *testing.B) {
	for _, size := range []int{500, 5000} {
		var status slipway.ClusterStatus
		for i := range size {
			status.Nodes = append(status.Nodes, slipway.NodeStatus{Name: fmt.Sprint("node", i), Services: make([]slipway.ServiceStatus, 7)})
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				collectCluster(make(chan prometheus.Metric, 2*size), &status)
			}
		})
	}
}
