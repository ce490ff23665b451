package op_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/queue"
)

// world is the least that the operations can run against. Every call takes effect at once, and
// nothing goes wrong unless a test says so. It is the store, the authority and the programs itself.
type world struct {
	// brokenByThisBuild exits at once unless an older Slipway set it up.
	brokenByThisBuild service.Name
	outages           observed.Outages
	vaultSealed       bool
	secretsLost       bool
	backupsFail       bool
	// bundled, if set, holds the only versions that can be fetched.
	bundled *release.Versions
	// oldSecrets names those of the modelled Secrets that are not under the new key.
	oldSecrets []string
	// copiedKeys is what a copy of the store holds.
	copiedKeys state.Trust
	// shared holds the keys of the queues as they are stored.
	shared map[string][]byte
	// notes holds what the operations have added to their records.
	notes []string

	now   time.Time
	state *state.State
	hosts map[string]*host
	etcd  *etcdCluster
	kube  *kubernetes
}

func newWorld() *world {
	w := &world{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), state: &state.State{}, hosts: map[string]*host{}, shared: map[string][]byte{}}
	w.etcd = &etcdCluster{world: w, space: map[string]observed.EtcdSpace{}}
	w.kube = &kubernetes{world: w, nodes: map[string]observed.KubeNode{}, objects: map[string]state.Object{}}
	return w
}

func (w *world) ports() plan.World {
	return plan.World{Store: w, Authority: w, Encryption: w, Rotation: w.rotation(), Programs: w, Nodes: w, Etcd: w.etcd, Kube: w.kube, Commands: w, Backups: w, Clock: w, Note: w.note}
}

func (w *world) note(line string) { w.notes = append(w.notes, line) }

// store makes the file the next generation. Machines that it names for the first time are empty.
func (w *world) store(c *slipway.Cluster) {
	w.state = w.state.Clone()
	w.state.Cluster, w.state.Generation = c, w.state.Generation+1
	for _, n := range c.Nodes {
		if w.hosts[n.Address] == nil {
			w.hosts[n.Address] = &host{world: w, address: n.Address, name: n.Name(), bootedAt: w.now, units: map[service.Name]*unit{}}
		}
	}
}

func (w *world) observe() observed.Cluster {
	seen := observed.Cluster{Nodes: map[string]observed.Node{}, Etcd: w.etcd.Observe(context.Background()), Kube: w.kube.observe()}
	for _, n := range plan.Machines(w.state) {
		h := w.hosts[n.Address]
		// As with a real agent, the report is the same one for as long as the node is.
		if now := h.observe(); !reflect.DeepEqual(now, h.lastSeen) {
			h.lastSeen = now
		}
		seen.Nodes[n.Address] = h.lastSeen
	}
	if w.vaultSealed {
		seen.AuthorityOutage = errSealed.Error()
	}
	// Only nodes are timed. A member counts as long gone unless a scenario says otherwise.
	next := w.outages.Next(seen, queue.Unattended(w.state, w.now), w.now)
	w.outages.Nodes, w.outages.Recovered = next.Nodes, next.Recovered
	seen.Outages, seen.Verdicts = w.outages, w.verdicts()
	return seen
}

// serves reports whether the service is healthy on any machine.
func (w *world) serves(name service.Name) bool {
	for _, h := range w.hosts {
		if h.healthy(name) {
			return true
		}
	}
	return false
}

func (w *world) Node(address string) agentapi.Node { return w.hosts[address] }

func (w *world) Record(_ context.Context, changes ...state.Change) error {
	w.state = w.state.Clone()
	for _, c := range changes {
		if err := w.state.Apply(c); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) CheckCurrent(_ context.Context, generation int64) error {
	if w.state.Paused || w.state.Generation != generation {
		return errors.New("the file has changed, or the cluster is paused")
	}
	return nil
}

func (w *world) RecordIfCurrent(ctx context.Context, generation int64, changes ...state.Change) error {
	if err := w.CheckCurrent(ctx, generation); err != nil {
		return err
	}
	return w.Record(ctx, changes...)
}

func (w *world) Create(ctx context.Context) error {
	trust := state.Trust{CAs: map[service.CA]state.CA{}, ServiceAccountCertificate: "certificate", SecretDigests: map[service.Secret]string{}}
	for _, ca := range []service.CA{service.CAServer, service.CAEtcdPeer, service.CAEtcdClient, service.CAKubernetes, service.CAAggregation} {
		trust.CAs[ca] = state.CA{PEM: "PEM of " + string(ca), KeyID: string(ca)}
	}
	for _, secret := range []service.Secret{service.ServiceAccountKey, service.EncryptionConfig} {
		trust.SecretDigests[secret] = service.Digest([]byte(secret))
	}
	return w.Record(ctx, state.PutTrust(trust))
}

// Sign returns the certificate as the agent would report it, in JSON.
func (w *world) Sign(_ context.Context, ca service.CA, who service.Identity, request []byte, lifetime time.Duration) ([]byte, error) {
	if w.vaultSealed {
		return nil, errSealed
	}
	return json.Marshal(service.CertificateStatus{
		Path: string(request), Identity: who, AuthorityKeyID: w.state.Trust.CAs[ca].KeyID, Bridged: w.state.Trust.Bridges(),
		NotBefore: w.now.Add(-service.Backdating), NotAfter: w.now.Add(lifetime),
	})
}

func (w *world) Secret(_ context.Context, name service.Secret) ([]byte, error) {
	if w.vaultSealed {
		return nil, errSealed
	}
	if w.secretsLost {
		return nil, errors.New("it is missing from Vault")
	}
	return []byte(name), nil
}

func (w *world) Fetch(_ context.Context, _ slipway.Artifacts, program release.Program) (string, error) {
	if w.bundled != nil && w.bundled.Program(program.Name, program.Arch) != program {
		return "", errors.New("it is in no imported bundle")
	}
	return service.Digest([]byte(program.String())), nil
}

func (w *world) Deliver(_ context.Context, order delivery.Order, _ func(string)) error {
	for _, p := range order.Programs {
		if err := w.push(p.Program, p.Digest, order.Address); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) push(program release.Program, digest, address string) error {
	h := w.hosts[address]
	if digest != service.Digest([]byte(program.String())) {
		return fmt.Errorf("%s does not have the digest %q", program, digest)
	}
	return h.change(func() error {
		h.programs = append(h.programs, service.Program{Name: program.Name, Digest: digest}.Path())
		return nil
	})
}
