package resource

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// Sealer has the key file.
type Sealer interface {
	plan.Unsealer
	SealResource(name string, text []byte) ([]byte, error)
}

// envelope is stored in place of a Secret. Only what a decision needs is in clear.
type envelope struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	state.Envelope
}

// Seal replaces the Text of each Secret with what is to be stored. One that is stored already gets the stored text.
func Seal(st *state.State, documents []manifest.Document, key Sealer) ([]manifest.Document, error) {
	documents = slices.Clone(documents)
	for i, d := range documents {
		if !d.IsSecret() {
			continue
		}
		var err error
		if documents[i].Text, err = seal(d, st.Resources[st.Resources.KeyFor(d.ID)], key); err != nil {
			return nil, fmt.Errorf("%s: seal %s: %w", d.Source, d.Key(), err)
		}
	}
	return documents, nil
}

func seal(d manifest.Document, stored *state.Resource, key Sealer) ([]byte, error) {
	sealed := &state.Sealed{Version: rand.Text()}
	if stored != nil && stored.Read().Sealed != nil {
		switch was, err := Unseal(stored.Read(), key); {
		case err != nil: // One that cannot be read is simply replaced.
		case bytes.Equal(was.Text, d.Text):
			return stored.Text, nil
		case bytes.Equal(was.JSON, d.JSON):
			sealed.Version = stored.Read().Sealed.Version
		}
	}
	var err error
	if sealed.Text, err = key.SealResource(d.Key(), d.Text); err != nil {
		return nil, err
	}
	e := envelope{
		TypeMeta: metav1.TypeMeta{APIVersion: d.Version, Kind: d.Kind},
		Metadata: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name}, Envelope: state.Envelope{Sealed: sealed},
	}
	// Other annotations stay sealed, since some tools keep a copy of the whole object there.
	if service := d.Object().GetAnnotations()[issueAnnotation]; service != "" {
		e.Metadata.Annotations = map[string]string{issueAnnotation: service}
	}
	return json.Marshal(e)
}

// Unseal returns a resource as it was written.
func Unseal(r *state.Reading, key plan.Unsealer) (manifest.Document, error) {
	if r.Sealed == nil {
		return r.Document, nil
	}
	text, err := key.UnsealResource(r.Key(), r.Sealed.Text)
	if err != nil {
		return manifest.Document{}, err
	}
	return manifest.Stored(text)
}
