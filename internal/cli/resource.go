package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/op/resource"
)

func (a *app) resource() *cobra.Command {
	return group("resource", "Keep objects of your own in Kubernetes", a.resourceSet(), a.resourceGet(), a.resourceList(), a.resourceDelete(), a.resourceStatus())
}

func (a *app) resourceSet() *cobra.Command {
	c := &cobra.Command{
		Use: "set FILE|DIR|-", Short: "Store objects, all or none, for the controller to apply and keep", Args: arguments(1, 1),
		Example: "  ckecli resource set manifests/\n  helm template cilium ./cilium -n kube-system | ckecli resource set -n kube-system -\n  ckecli wait",
	}
	namespace := namespaceFlag(c)
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		documents, err := s.loadResources(args[0])
		if err != nil {
			return err
		}
		documents, changed := a.withoutIdleHooks(documents), false
		sealer, err := s.sealerFor(ctx, documents)
		if err != nil {
			return err
		}
		err = s.store.EditResources(ctx, func(st *state.State) ([]state.Change, error) {
			placed, err := resource.InNamespace(st, documents, *namespace)
			if err == nil && sealer != nil {
				placed, err = resource.Seal(st, placed, sealer)
			}
			if err != nil {
				return nil, err
			}
			changes, err := resource.Set(st, placed)
			changed = changed || len(changes) > 0 && st.Cluster != nil
			return changes, err
		})
		if err != nil {
			return err
		}
		if _, err := s.store.Leader(ctx); changed && errors.Is(err, store.ErrNoLeader) {
			s.line(markWarning, "no controller is running; `ckecli wait` applies the resources")
		}
		return nil
	})
	return c
}

func namespaceFlag(c *cobra.Command) *string {
	return c.Flags().StringP("namespace", "n", "", "the `namespace` of objects that need one and name none")
}

func (s *session) loadResources(path string) ([]manifest.Document, error) {
	documents, err := s.readManifests(path)
	if err != nil {
		return nil, fmt.Errorf("%w\nnothing was changed", err)
	}
	if len(documents) == 0 {
		// More often than not, the command before the pipe has failed.
		s.line(markWarning, "the input holds no objects")
	}
	return documents, nil
}

func (a *app) resourceDelete() *cobra.Command {
	c := &cobra.Command{Use: "delete FILE|DIR|KEY|-", Short: "Stop keeping objects; they stay in Kubernetes", Args: arguments(1, 1)}
	namespace := namespaceFlag(c)
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		if args[0] != manifest.Stdin && a.files.Missing(args[0]) {
			return s.deleteResource(ctx, args[0])
		}
		documents, err := s.loadResources(args[0])
		if err != nil {
			return err
		}
		return s.store.EditResources(ctx, func(st *state.State) ([]state.Change, error) {
			placed, err := resource.InNamespace(st, documents, *namespace)
			return resource.Delete(st, placed), err
		})
	})
	return c
}

func (s *session) deleteResource(ctx context.Context, key string) error {
	return s.store.EditResources(ctx, func(st *state.State) ([]state.Change, error) {
		r := findResource(st.Resources, key)
		if r == nil {
			return nil, fmt.Errorf("%w: %s is neither a file nor a key in `ckecli resource list`", store.ErrNotFound, key)
		}
		return []state.Change{state.PutResource(r.Key, nil)}, nil
	})
}

// findResource also takes a key with its group where it is stored without.
func findResource(stored state.Resources, key string) *state.Resource {
	if r := stored[key]; r != nil {
		return r
	}
	kind, rest, _ := strings.Cut(key, "/")
	kind, _, _ = strings.Cut(kind, ".")
	if r := stored[kind+"/"+rest]; r != nil && r.Read().QualifiedKey() == key {
		return r
	}
	return nil
}

func errNoResource(key string) error {
	return fmt.Errorf("%w: no resource has the key %s; see `ckecli resource list`", store.ErrNotFound, key)
}

func (a *app) resourceList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "Print the keys of the stored resources", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			st, err := s.store.ReadResources(ctx)
			if err != nil {
				return err
			}
			var keys page
			for _, key := range slices.Sorted(maps.Keys(st.Resources)) {
				keys.linef(0, "%s", key)
			}
			return keys.writeTo(s.stdout)
		}),
	}
}

func (a *app) resourceGet() *cobra.Command {
	return &cobra.Command{
		Use: "get KEY", Short: "Print a resource as it was written", Args: arguments(1, 1), Example: "  ckecli resource get ConfigMap/shop/prices",
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			st, err := s.store.ReadResources(ctx)
			if err != nil {
				return err
			}
			r := findResource(st.Resources, args[0])
			if r == nil {
				return errNoResource(args[0])
			}
			written, err := s.asWritten(ctx, r)
			if err != nil {
				return err
			}
			text := bytes.TrimSpace(written)
			if bytes.HasPrefix(bytes.TrimLeft(written, "\n"), []byte(" ")) {
				text = bytes.TrimRight(written, " \t\n") // An indented document must keep its first line in step.
			}
			_, err = fmt.Fprintf(s.stdout, "%s\n", text)
			return err
		}),
	}
}

func (a *app) withoutIdleHooks(documents []manifest.Document) []manifest.Document {
	kept, hooks := manifest.WithoutIdleHooks(documents)
	for _, d := range hooks {
		a.line(markWarning, "%s: %s is left out, since Helm would not run this hook at an install", d.Source, d.Key())
	}
	return kept
}
