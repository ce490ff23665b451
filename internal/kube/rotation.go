package kube

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	parallelRewrites = 8
	// rootCAMap tells the pods of each namespace whom to trust, and authenticationMap the servers of aggregated APIs.
	rootCAMap         = "kube-root-ca.crt"
	authenticationMap = "extension-apiserver-authentication"
	// publishLimit covers the election of a controller manager after its restart.
	publishLimit = time.Minute
)

var authenticationFields = map[string]service.CA{"client-ca-file": service.CAKubernetes, "requestheader-client-ca-file": service.CAAggregation}

// Now reads the clock by which an API server dates new objects.
func (c *Client) Now(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "cke-clock-"}}
	made, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return time.Time{}, fmt.Errorf("read the API server's clock by a dry run: %w", err)
	}
	return made.CreationTimestamp.UTC(), nil
}

// AnySecret names one Secret as namespace/name, or is empty if there is none.
func (c *Client) AnySecret(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	page, err := c.meta.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", fmt.Errorf("look for a Secret: %w", err)
	} else if len(page.Items) == 0 {
		return "", nil
	}
	return page.Items[0].Namespace + "/" + page.Items[0].Name, nil
}

// RewriteSecrets has the Secrets, named namespace/name, stored under the key that encrypts now. It sends an empty
// patch, which can undo nobody's write, and fetches no content.
func (c *Client) RewriteSecrets(ctx context.Context, names []string) error {
	var rewrites errgroup.Group
	rewrites.SetLimit(parallelRewrites)
	for _, qualified := range names {
		rewrites.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, changeLimit)
			defer cancel()
			namespace, name, _ := strings.Cut(qualified, "/")
			_, err := c.meta.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace).
				Patch(ctx, name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("rewrite Secret %s: %w", qualified, err)
			}
			return nil
		})
	}
	return rewrites.Wait()
}

// PublishCAs waits until Kubernetes tells pods to trust the new CAs and, if retired is set, no longer the old ones.
func (c *Client) PublishCAs(ctx context.Context, cas map[service.CA]state.Succession, retired bool) error {
	ctx, cancel := context.WithTimeout(ctx, publishLimit+roundLimit)
	defer cancel()
	for began := time.Now(); ; {
		behind, err := c.publishAuthentication(ctx, cas, retired)
		if err == nil && behind == "" {
			behind, err = c.staleRootCA(ctx, cas[service.CAKubernetes], retired)
		}
		switch {
		case err != nil:
			return fmt.Errorf("see which CAs pods are told to trust: %w", err)
		case behind == "":
			return nil
		case time.Since(began) > publishLimit:
			return fmt.Errorf("%s does not follow the cluster's CAs; see to it that nothing refuses the change, and that no extra_args name another CA file", behind)
		}
		if err := wait.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func follows(bundle string, ca state.Succession, retired bool) bool {
	return service.HasCA(bundle, ca.New.KeyID) && (!retired || !service.HasCA(bundle, ca.OldKeyID))
}

// publishAuthentication takes retired CAs out itself, since API servers only ever add to that ConfigMap.
func (c *Client) publishAuthentication(ctx context.Context, cas map[service.CA]state.Succession, retired bool) (behind string, err error) {
	configMaps := c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	published, err := configMaps.Get(ctx, authenticationMap, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	for field, ca := range authenticationFields {
		if bundle := published.Data[field]; !follows(bundle, cas[ca], retired) {
			behind = "ConfigMap kube-system/" + authenticationMap
			if retired && bundle != "" {
				published.Data[field] = service.WithoutCA(bundle, cas[ca].OldKeyID)
			}
		}
	}
	if behind != "" && retired {
		if _, err = configMaps.Update(ctx, published, metav1.UpdateOptions{FieldManager: fieldManager}); apierrors.IsConflict(err) {
			err = nil
		}
	}
	return behind, err
}

func (c *Client) staleRootCA(ctx context.Context, ca state.Succession, retired bool) (behind string, err error) {
	published, err := c.api.CoreV1().ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + rootCAMap})
	if err != nil {
		return "", err
	}
	for _, m := range published.Items {
		if follows(m.Data["ca.crt"], ca, retired) {
			continue
		}
		// The controller manager passes over a namespace that is being deleted.
		namespace, err := c.api.CoreV1().Namespaces().Get(ctx, m.Namespace, metav1.GetOptions{})
		if err == nil && namespace.DeletionTimestamp == nil {
			return "ConfigMap " + m.Namespace + "/" + rootCAMap, nil
		} else if err != nil && !apierrors.IsNotFound(err) {
			return "", err
		}
	}
	return "", nil
}
