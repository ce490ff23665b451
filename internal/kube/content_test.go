package kube

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/observed"
)

func TestDNSRollsFromTheChangeUntilTheLastOldPod(t *testing.T) {
	var live observed.Kube
	to := dnsSink(&live)
	for _, stage := range []struct {
		observed int64
		updated  int32
		rolling  bool
	}{{1, 2, true}, {2, 1, true}, {2, 2, false}} {
		to.put(&appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Generation: 2},
			Status:     appsv1.DeploymentStatus{ObservedGeneration: stage.observed, Replicas: 2, UpdatedReplicas: stage.updated, AvailableReplicas: 2},
		})
		if live.DNSRolling != stage.rolling || live.DNSReplicas != 2 {
			t.Errorf("at %+v, rolling is %t with %d pods", stage, live.DNSRolling, live.DNSReplicas)
		}
	}
}
