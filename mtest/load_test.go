//go:build mtest

package mtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

const (
	requestsPerSecond = 20
	requestDeadline   = 5 * time.Second
)

func TestRolloutUnderLoad(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3, Workers: 1})
	client := s.apiThroughRivers("w1")
	for i, change := range []struct {
		service, flag string
		params        *slipway.ServiceParams
	}{
		{"kube-apiserver", "--event-ttl=2h", &s.file.Options.APIServer.ServiceParams},
		{"etcd", "--snapshot-count=20000", &s.file.Options.Etcd.ServiceParams},
		{"etcd", "--snapshot-count=30000", &s.file.Options.Etcd.ServiceParams},
	} {
		s.step(change.service, func(s *scenario) {
			before := s.invocations(change.service, "cp1", "cp2", "cp3")
			change.params.ExtraArgs = []string{change.flag}
			stop := s.startLoad(client.ConfigMaps("default"), fmt.Sprint("rollout-", i))
			s.figure("the rollout", func() { s.apply() })
			stop()
			if units := restarted(before, s.invocations(change.service, "cp1", "cp2", "cp3")); len(units) != 3 {
				s.Fatalf("the rollout restarted %v", units)
			}
		})
	}
}

// apiThroughRivers reaches the API as a host's own programs do.
func (s *scenario) apiThroughRivers(host string) *typedcorev1.CoreV1Client {
	client, err := typedcorev1.NewForConfig(s.configThroughRivers(host))
	s.must(err)
	return client
}

func (s *scenario) configThroughRivers(host string) *rest.Config {
	key, err := os.ReadFile(s.lab.Path(lab.KeyFile))
	s.must(err)
	signer, err := ssh.ParsePrivateKey(key)
	s.must(err)
	known, err := knownhosts.New(s.lab.Path(lab.KnownHostsFile))
	s.must(err)
	address := s.address(host) + ":22"
	conn, err := s.lab.DialContext(s.Context(), "tcp", address)
	s.must(err)
	session, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User: lab.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: known, HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
	})
	s.must(err)
	tunnel := ssh.NewClient(session, channels, requests)
	s.Cleanup(func() { _ = tunnel.Close() })

	config := s.restConfig()
	config.Host, config.Dial = "https://127.0.0.1:16443", tunnel.DialContext
	return config
}

// startLoad reads and writes by turns, at a steady rate however slow the answers. Stopping it fails the test if any request failed.
func (s *scenario) startLoad(maps typedcorev1.ConfigMapInterface, prefix string) (stop func()) {
	var (
		requests sync.WaitGroup
		mu       sync.Mutex
		sent     int
		slowest  time.Duration
		failures []error
	)
	request := func(n int) {
		ctx, cancel := context.WithTimeout(s.Context(), requestDeadline)
		defer cancel()
		began := time.Now()
		var err error
		if n%2 == 0 {
			_, err = maps.Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		} else {
			_, err = maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(prefix, "-", n)}}, metav1.CreateOptions{})
		}
		mu.Lock()
		defer mu.Unlock()
		sent, slowest = sent+1, max(slowest, time.Since(began))
		if err != nil {
			failures = append(failures, fmt.Errorf("request %d at %s: %w", n, began.Format(time.StampMilli), err))
		}
	}
	ctx, cancel := context.WithCancel(s.Context())
	requests.Go(func() {
		for n, tick := 0, time.Tick(time.Second/requestsPerSecond); ; n++ {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				requests.Go(func() { request(n) })
			}
		}
	})
	return func() {
		cancel()
		requests.Wait()
		s.Logf("figure: %d of %d requests failed, and the slowest took %.2f s", len(failures), sent, slowest.Seconds())
		if sent == 0 || len(failures) > 0 {
			s.Error(errors.Join(failures...))
		}
	}
}
