package resource

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// CKE's annotations.
const (
	revisionAnnotation = "cke.cybozu.com/revision"
	injectAnnotation   = "cke.cybozu.com/inject-cacert"
	issueAnnotation    = "cke.cybozu.com/issue-cert"
)

// webhookLifetime is CKE's. Many webhooks read their certificate only once, so none is renewed under them.
const webhookLifetime = 175200 * time.Hour

func wantsCA(r *state.Reading) bool {
	return r.IsWebhookConfiguration() && r.Annotations[injectAnnotation] == "true"
}

func wantsCertificate(r *state.Reading) bool {
	return r.IsSecret() && r.Annotations[issueAnnotation] != ""
}

// trustIn makes a resource count as changed when the CA that goes into it does.
func trustIn(r *state.Reading, trust state.Trust) string {
	switch ca := trust.CAs[service.CAWebhook]; {
	case wantsCA(r):
		return "/" + service.Digest([]byte(ca.PEM))
	case wantsCertificate(r):
		return "/" + ca.KeyID
	}
	return ""
}

// TrustLag names a resource that may lack the webhook CA, or a certificate from it, as that is now. Otherwise it is empty.
func TrustLag(v *plan.View) string {
	_, entries := survey(v.State, v.Seen.Kube.Kinds)
	for _, e := range entries {
		if trustIn(e.Reading, v.State.Trust) != "" && e.standing != applied && e.standing != unusable && e.standing != unserved {
			return "the resource " + e.Key + " to be applied"
		}
	}
	return ""
}

// complete unseals a resource, and adds the revision and what the annotations ask for. Otherwise it returns the failure.
func complete(ctx context.Context, w plan.World, e *entry, trust state.Trust) (manifest.Document, *observed.Applied) {
	written, err := Unseal(e.Reading, w.Unsealer)
	if err != nil {
		return written, &observed.Applied{Err: err}
	}
	object := written.Object()
	annotated := object.GetAnnotations() != nil
	err = setText(object, strconv.FormatInt(e.Revision, 10), "metadata", "annotations", revisionAnnotation)
	switch {
	case err != nil:
	case !annotated && object.GetAnnotations() == nil:
		err = errors.New("the values of metadata.annotations must be text; put true and numbers in quotes")
	case wantsCA(e.Reading):
		err = injectCA(object, trust.CAs[service.CAWebhook].PEM)
	case wantsCertificate(e.Reading):
		name := e.Annotations[issueAnnotation]
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
			err = fmt.Errorf("the annotation %s must name a Service: %s", issueAnnotation, strings.Join(problems, "; "))
			break
		}
		certificate, key, signErr := issue(ctx, w, e.Namespace, name)
		if signErr != nil {
			return manifest.Document{}, &observed.Applied{Err: signErr, Passing: true}
		}
		unstructured.RemoveNestedField(object.Object, "stringData", "tls.crt")
		unstructured.RemoveNestedField(object.Object, "stringData", "tls.key")
		err = errors.Join(setText(object, "kubernetes.io/tls", "type"),
			setText(object, base64.StdEncoding.EncodeToString(certificate), "data", "tls.crt"),
			setText(object, base64.StdEncoding.EncodeToString(key), "data", "tls.key"))
	}
	var d manifest.Document
	if err == nil {
		d, err = e.With(object)
	}
	if err != nil {
		return d, &observed.Applied{Err: err}
	}
	return d, nil
}

// setText also works where the mapping around the field was left empty, as templates leave "annotations:".
func setText(object *unstructured.Unstructured, value string, path ...string) error {
	around := path[:len(path)-1]
	if old, found, _ := unstructured.NestedFieldNoCopy(object.Object, around...); found && old == nil {
		unstructured.RemoveNestedField(object.Object, around...)
	}
	if unstructured.SetNestedField(object.Object, value, path...) != nil {
		return fmt.Errorf("%s must be a mapping", strings.Join(around, "."))
	}
	return nil
}

func injectCA(object *unstructured.Unstructured, ca string) error {
	webhooks, _ := object.Object["webhooks"].([]any)
	for i, item := range webhooks {
		webhook, ok := item.(map[string]any)
		if !ok || setText(&unstructured.Unstructured{Object: webhook}, base64.StdEncoding.EncodeToString([]byte(ca)), "clientConfig", "caBundle") != nil {
			return fmt.Errorf("webhooks[%d] and its clientConfig must be mappings", i)
		}
	}
	return nil
}

// issue returns a new key and its certificate for a Service, as PEM. The key is kept nowhere but in the Secret.
func issue(ctx context.Context, w plan.World, namespace, name string) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, private)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, nil, err
	}
	who := service.Identity{CommonName: namespace + "/" + name, Server: true, DNSNames: []string{name, name + "." + namespace, name + "." + namespace + ".svc"}}
	certificate, err = w.Authority.Sign(ctx, service.CAWebhook, who, request, webhookLifetime)
	return certificate, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
