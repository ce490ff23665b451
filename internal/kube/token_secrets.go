package kube

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/slipway-k8s/slipway/internal/wait"
)

const tokenSecretsPerPage = 200

// RenewTokenSecrets takes the tokens that one of the old PEM certificates verifies out of service accounts' Secrets,
// and waits until the controller manager has filled those in again. Any other token is left alone.
func (c *Client) RenewTokenSecrets(ctx context.Context, old string) (renewed int, err error) {
	signers, err := cert.ParseCertsPEM([]byte(old))
	if err != nil {
		return 0, fmt.Errorf("read the old service account certificate: %w", err)
	}
	stale, err := c.tokenSecrets(ctx, func(s corev1.Secret) bool { return signedBy(s.Data[corev1.ServiceAccountTokenKey], signers) })
	if err != nil {
		return 0, err
	}
	for _, s := range stale {
		if s.Immutable != nil && *s.Immutable {
			return 0, fmt.Errorf("the Secret %s/%s holds a token from the old key, and is immutable; delete it and make it again", s.Namespace, s.Name)
		}
	}
	emptied := map[types.UID]bool{}
	for _, s := range stale {
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"data":{"token":null}}`, s.ResourceVersion)
		_, err := c.api.CoreV1().Secrets(s.Namespace).Patch(ctx, s.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		if err != nil && !apierrors.IsNotFound(err) {
			return len(emptied), fmt.Errorf("take the old token out of Secret %s/%s: %w", s.Namespace, s.Name, err)
		}
		emptied[s.UID] = true
	}
	return len(emptied), c.awaitTokens(ctx, emptied)
}

func (c *Client) awaitTokens(ctx context.Context, emptied map[types.UID]bool) error {
	for began := time.Now(); len(emptied) > 0; {
		empty, err := c.tokenSecrets(ctx, func(s corev1.Secret) bool { return emptied[s.UID] && len(s.Data[corev1.ServiceAccountTokenKey]) == 0 })
		if err != nil || len(empty) == 0 {
			return err
		}
		if time.Since(began) > publishLimit {
			return fmt.Errorf("the Secret %s/%s has got no new token; see the log of kube-controller-manager", empty[0].Namespace, empty[0].Name)
		}
		if err := wait.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) tokenSecrets(ctx context.Context, wanted func(corev1.Secret) bool) (found []corev1.Secret, _ error) {
	options := metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken), Limit: tokenSecretsPerPage}
	for {
		page, err := c.api.CoreV1().Secrets(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list the service accounts' Secrets: %w", err)
		}
		found = append(found, slices.DeleteFunc(page.Items, func(s corev1.Secret) bool { return !wanted(s) })...)
		if options.Continue = page.Continue; options.Continue == "" {
			return found, nil
		}
	}
}

// signedBy checks a token's RS256 signature, and nothing that it claims.
func signedBy(token []byte, signers []*x509.Certificate) bool {
	dot := bytes.LastIndexByte(token, '.')
	signature, err := base64.RawURLEncoding.DecodeString(string(token[dot+1:]))
	return dot > 0 && err == nil && slices.ContainsFunc(signers, func(signer *x509.Certificate) bool {
		return signer.CheckSignature(x509.SHA256WithRSA, token[:dot], signature) == nil
	})
}
