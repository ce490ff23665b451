package kube

import (
	"fmt"
	"testing"

	"github.com/slipway-k8s/slipway/internal/observed"
)

// Each update of a Node costs the next Observe a copy of the list.
func BenchmarkObserveAfterAChange(b *testing.B) {
	for _, size := range []int{500, 5000} {
		c := &Client{live: observed.Kube{Nodes: map[string]observed.KubeNode{}}}
		for i := range size {
			c.live.Nodes[fmt.Sprint("node", i)] = observed.KubeNode{Ready: true}
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				if c.snapshot = nil; len(c.Observe().Nodes) != size {
					b.Fatal("Nodes are missing")
				}
			}
		})
	}
}
