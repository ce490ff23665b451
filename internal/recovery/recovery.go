// Package recovery gets the store back from the sealed copies on the control planes.
//
// It needs no store, and only reads the nodes. What it returns has been proved by the key.
package recovery

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// Reader logs in to nodes and unseals their copies.
type Reader struct {
	// SSH's Pins are not used: the copy has the cluster's.
	SSH ssh.Options
	Key storefile.Key
}

// Found is one node's copy.
type Found struct {
	Copy  *storefile.Copy
	Label storefile.Label

	// controlPlanes are those that the copy names, but for the node that it came from.
	controlPlanes []state.Member
}

// Peer is a control plane, and either its copy's label or why that is not known.
type Peer struct {
	state.Member
	Label storefile.Label
	Err   error
}

// Read returns a node's copy. A host key that no known_hosts file vouches for must be the one that the copy has pinned, if any.
func (r Reader) Read(ctx context.Context, from ssh.Target) (Found, error) {
	options, shown := r.SSH, &pins{keys: map[string]string{}}
	options.Pins = shown
	found, err := r.read(ctx, ssh.NewDialer(options), from)
	if err != nil {
		return Found{}, err
	}
	roster, err := store.RosterOf(found.Copy)
	if err != nil {
		return Found{}, err
	}
	pinned := store.HostKeysOf(found.Copy)
	for _, address := range slices.Sorted(maps.Keys(roster)) {
		if m := roster[address]; slices.Contains([]string{address, m.Hostname, m.SSH.Host}, from.Address) {
			pinned[from.Address] = pinned[address]
		} else if m.ControlPlane {
			found.controlPlanes = append(found.controlPlanes, m)
		}
	}
	for name, key := range shown.keys {
		if pinned[name] != "" && pinned[name] != key {
			return Found{}, fmt.Errorf("the host key of %s is not the one that the cluster has pinned; "+
				"if the machine got a new key, put that in a known_hosts file; if not, something else answers at its address", name)
		}
	}
	return found, nil
}

func (r Reader) read(ctx context.Context, dialer *ssh.Dialer, from ssh.Target) (found Found, err error) {
	conn, err := dialer.Dial(ctx, from)
	if err != nil {
		return found, err
	}
	sealed, err := conn.ReadStoreCopy(ctx)
	if err != nil {
		return found, err
	}
	if found.Copy, found.Label, err = storefile.Unseal(bytes.NewReader(sealed), r.Key); err != nil {
		return Found{}, fmt.Errorf("its copy of the store cannot be used: %w", err)
	}
	return found, nil
}

// Peers asks the other control planes that a copy names. Each is reached as
// the cluster reached it, but for its key file, which is a path of the lost machine; from's user, if set, wins.
func (r Reader) Peers(ctx context.Context, found Found, from ssh.Target) ([]Peer, error) {
	peers := make([]Peer, len(found.controlPlanes))
	options := r.SSH
	options.Pins = &pins{keys: store.HostKeysOf(found.Copy)}
	dialer := ssh.NewDialer(options)
	var reads sync.WaitGroup
	for i, member := range found.controlPlanes {
		target := ssh.TargetOf(member.Node())
		target.User, target.SSH.KeyFile = cmp.Or(from.User, target.User), ""
		reads.Go(func() {
			theirs, err := r.read(ctx, dialer, target)
			if err == nil && theirs.Label.ClusterID != found.Label.ClusterID {
				err = errors.New("it belongs to another cluster now, so this copy may be from before a reset")
			}
			peers[i] = Peer{member, theirs.Label, err}
		})
	}
	reads.Wait()
	return peers, ctx.Err()
}

// Newest returns the peer with the latest copy, if that holds anything that this one does not.
func (f Found) Newest(peers []Peer) (newest Peer, exists bool) {
	newest.Label = f.Label
	for _, p := range peers {
		if p.Err == nil && newest.Label.Before(p.Label) {
			newest = p
		}
	}
	return newest, newest.Label.Epoch != f.Label.Epoch || newest.Label.Mark != f.Label.Mark
}

// pins implements ssh.Pins in memory.
type pins struct {
	mu   sync.Mutex
	keys map[string]string
}

func (p *pins) HostKey(_ context.Context, address string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.keys[address], nil
}

func (p *pins) PinHostKey(_ context.Context, address, key string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys[address] = cmp.Or(p.keys[address], key)
	return p.keys[address], nil
}
