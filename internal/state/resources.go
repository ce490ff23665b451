package state

import (
	"encoding/json"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	// ResourceFolder is CKE's folder for the user's resources.
	ResourceFolder = "resource/"
	// ResourceBatchKey exists while a change of several resources is only partly in ResourceFolder.
	ResourceBatchKey = "resource-batch"

	outcomePrefix = Prefix + "resources/"
)

// Resource is an object that the user wants kept in Kubernetes.
type Resource struct {
	// Key follows ResourceFolder.
	Key string
	// Revision is the store's at the write of Text.
	Revision int64
	Text     []byte

	// Most readers of the State never look into resources, so none is parsed before it is needed.
	once    sync.Once
	reading Reading
}

// Reading is what a Resource's text says.
type Reading struct {
	manifest.Document
	// Digest does not depend on comments or layout.
	Digest      string
	Annotations map[string]string
	// Adds is the kind that a CRD defines.
	Adds schema.GroupKind
	Envelope
	// Err says why the rest is empty.
	Err error
}

// Envelope is the part of a stored Secret that holds the real one. The rest then only names it.
type Envelope struct {
	Sealed *Sealed `json:"slipway_sealed"`
}

// Sealed is the text of a Secret under the key file.
type Sealed struct {
	// Version is random, and changes with the object. It stands in for a digest, which would confirm a guess at a value.
	Version string `json:"version"`
	Text    []byte `json:"text"`
}

// NewResource is for a resource that is not in the store.
func NewResource(key string, text []byte) *Resource { return &Resource{Key: key, Text: text} }

// Read parses the text, once. Its caller must not change the result.
func (r *Resource) Read() *Reading {
	r.once.Do(func() {
		d, err := manifest.Stored(r.Text)
		if r.reading.Err = err; err == nil {
			adds, _ := d.Defines()
			r.reading = Reading{Document: d, Digest: service.Digest(d.JSON), Annotations: d.Object().GetAnnotations(), Adds: adds}
			if d.IsSecret() && json.Unmarshal(d.JSON, &r.reading.Envelope) == nil && r.reading.Sealed != nil {
				r.reading.Digest = r.reading.Sealed.Version
			}
		}
	})
	return &r.reading
}

// Resources holds the user's resources by key.
type Resources map[string]*Resource

// KeyFor returns the key under which an object is stored, or would be. That is CKE's key,
// unless a kind of the same name in another group got there first.
func (rs Resources) KeyFor(id manifest.ID) string {
	if holder := rs[id.Key()]; rs[id.QualifiedKey()] != nil || holder != nil && holder.Read().Err == nil && holder.Read().Group != id.Group {
		return id.QualifiedKey()
	}
	return id.Key()
}

// PutResource stores a resource's text, or deletes the resource if that is nil.
func PutResource(key string, text []byte) Change {
	return Change{Key: ResourceFolder + key, Value: text}
}

// Outcome is how the last apply of a resource went.
type Outcome struct {
	Written
	Error string `json:"error,omitempty"`
	// Passing means that the error may end without a change to the resource.
	Passing bool `json:"passing,omitempty"`
}

// PutOutcome records an apply of the resource with that key.
func PutOutcome(key string, o Outcome) Change { return put(outcomePrefix+key, o) }

// DeleteOutcome forgets a resource that is no longer stored.
func DeleteOutcome(key string) Change { return Change{Key: outcomePrefix + key} }

func (s *State) applyResource(key string, c Change) {
	if c.Value == nil {
		delete(s.Resources, key)
		return
	}
	if s.Resources == nil {
		s.Resources = Resources{}
	}
	s.Resources[key] = &Resource{Key: key, Revision: c.Revision, Text: c.Value}
}
