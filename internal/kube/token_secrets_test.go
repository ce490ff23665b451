//go:build mtest

package kube

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func signedToken(t *testing.T) (token []byte, certificate string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Must(t, err)
	parsed, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "service-account"}, key)
	testkit.Must(t, err)
	encoded, err := cert.EncodeCertificates(parsed)
	testkit.Must(t, err)
	digest := sha256.Sum256([]byte("header.claims"))
	signature, err := rsa.SignPKCS1v15(rand.Reader, key, crypto.SHA256, digest[:])
	testkit.Must(t, err)
	return []byte("header.claims." + base64.RawURLEncoding.EncodeToString(signature)), string(encoded)
}

func TestOnlyOldTokensAreRenewed(t *testing.T) {
	c, ctx := New(startAPIServer(t)), t.Context()
	defer c.Close()
	c.SetServers([]string{"cp1"})
	testkit.Must(t, c.AwaitSync(ctx))
	old, certificate := signedToken(t)
	fresh, _ := signedToken(t)
	_, err := c.api.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	if name, err := c.AnySecret(ctx); name != "" || err != nil {
		t.Errorf("before any Secret is made: %q, %v", name, err)
	}
	secrets := c.api.CoreV1().Secrets("shop")
	for name, token := range map[string][]byte{"old": old, "frozen": old, "fresh": fresh, "odd": []byte("no token")} {
		_, err := secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"}},
			Type:       corev1.SecretTypeServiceAccountToken, Data: map[string][]byte{"token": token}, Immutable: new(name == "frozen"),
		}, metav1.CreateOptions{})
		testkit.Must(t, err)
	}
	if name, err := c.AnySecret(ctx); name != "shop/fresh" || err != nil {
		t.Errorf("the first Secret: %q, %v", name, err)
	}
	_, err = c.RenewTokenSecrets(ctx, certificate)
	testkit.WantError(t, err, "shop/frozen holds a token from the old key, and is immutable")
	testkit.Must(t, secrets.Delete(ctx, "frozen", metav1.DeleteOptions{}))

	// This stands in for the controller manager.
	changes, err := secrets.Watch(ctx, metav1.ListOptions{})
	testkit.Must(t, err)
	defer changes.Stop()
	go func() {
		for change := range changes.ResultChan() {
			if s, ok := change.Object.(*corev1.Secret); ok && len(s.Data["token"]) == 0 {
				s.Data = map[string][]byte{"token": fresh}
				_, _ = secrets.Update(ctx, s, metav1.UpdateOptions{}) // A failure shows below.
			}
		}
	}()
	for _, want := range []int{1, 0} {
		if renewed, err := c.RenewTokenSecrets(ctx, certificate); err != nil || renewed != want {
			t.Fatalf("%d were renewed, not %d: %v", renewed, want, err)
		}
	}
	if s, err := secrets.Get(ctx, "old", metav1.GetOptions{}); err != nil || !bytes.Equal(s.Data["token"], fresh) {
		t.Errorf("the Secret has no new token: %v", err)
	}
}
