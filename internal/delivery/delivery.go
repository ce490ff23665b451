// Package delivery says which programs a node is to get, and from where. It is plain data, and holds no secret that cluster.yml does not.
package delivery

import (
	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

// Order is the programs that one node lacks for one service.
type Order struct {
	// Cluster says where they come from and by which way.
	Cluster  *slipway.Cluster
	Address  string
	Programs []Pinned
}

// Pinned is a program with the digest that every copy must have.
type Pinned struct {
	release.Program
	Digest string
}

// Path is where a node keeps the program.
func (p Pinned) Path() string { return p.onNode().Path() }

// IsAmong reports whether its Path is one of the paths.
func (p Pinned) IsAmong(paths []string) bool { return p.onNode().IsAmong(paths) }

func (p Pinned) onNode() service.Program { return service.Program{Name: p.Name, Digest: p.Digest} }

// Source is where the cluster file has programs come from.
func Source(a slipway.Artifacts) artifact.Source {
	return artifact.Source{Mirror: a.Mirror, CA: a.CA, Credential: a.Credential, Directory: a.Directory}
}
