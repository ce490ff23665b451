package vault

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	rootLifetime    = "876000h"
	defaultLifetime = "87600h"
)

// CAs lists the authorities in the order in which CKE makes them.
var CAs = []service.CA{service.CAServer, service.CAEtcdPeer, service.CAEtcdClient, service.CAKubernetes, service.CAAggregation, service.CAWebhook}

// Mount is the path of a CA's engine.
func Mount(ca service.CA) string { return "cke/ca-" + string(ca) }

// Issuer returns the PEM certificate that a CA's engine signs with, or "" if it has none.
func (c *Client) Issuer(ctx context.Context, ca service.CA) (string, error) {
	answer, err := c.read(ctx, Mount(ca)+"/cert/ca")
	if statusOf(err) != 0 && strings.Contains(err.Error(), "no default issuer") {
		return "", nil
	}
	return text(answer, "certificate"), err
}

// CreateRoot has Vault make a CA, whose key never leaves it, and returns the PEM certificate.
func (c *Client) CreateRoot(ctx context.Context, ca service.CA, commonName string) (string, error) {
	answer, err := c.write(ctx, Mount(ca)+"/root/generate/internal", rootSettings(commonName))
	return text(answer, "certificate"), err
}

func rootSettings(commonName string) fields {
	return fields{"common_name": commonName, "ttl": rootLifetime, "format": "pem", "not_before_duration": time.Hour.String()}
}

// Request asks for one certificate.
type Request struct {
	CA service.CA
	// Issuer is empty for the engine's default.
	Issuer string
	Who    service.Identity
	// CSR is DER. Only its public key is used.
	CSR []byte
	// Enciphers is for a server's RSA key.
	Enciphers            bool
	Backdating, Lifetime time.Duration
}

// role returns the role that grants r's groups and usages. It is named by its content, so that
// requests that differ never share one, and those that do share one all write the same.
func (r Request) role() (name string, settings fields) {
	usages := []string{"DigitalSignature"}
	if r.Enciphers {
		usages = append(usages, "KeyEncipherment")
	}
	settings = fields{
		"organization": append([]string{}, slices.Compact(slices.Sorted(slices.Values(r.Who.Organization)))...),
		"server_flag":  r.Who.Server, "client_flag": r.Who.Client, "key_usage": usages, "key_type": "any",
		// A node writes its own request, and must not name itself.
		"use_csr_common_name": false, "use_csr_sans": false,
		"allow_any_name": true, "enforce_hostnames": false, "cn_validations": []string{"disabled"},
		"not_before_duration": r.Backdating.String(), "basic_constraints_valid_for_non_ca": true,
	}
	encoded, _ := json.Marshal(settings) // Strings and booleans cannot fail.
	return "slipway-" + service.Digest(encoded)[:32], settings
}

// Sign returns a PEM certificate. It makes the role that it needs, and leaves CKE's alone.
func (c *Client) Sign(ctx context.Context, r Request) ([]byte, error) {
	addresses := []string{}
	for _, address := range r.Who.Addresses {
		addresses = append(addresses, address.Unmap().WithZone("").String())
	}
	body := fields{
		"csr":         string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: r.CSR})),
		"common_name": r.Who.CommonName, "exclude_cn_from_sans": true,
		"alt_names": strings.Join(r.Who.DNSNames, ","), "ip_sans": addresses,
		// To Vault, zero would mean its default of ten years.
		"ttl": fmt.Sprintf("%ds", max(int64(r.Lifetime/time.Second), 1)),
	}
	role, settings := r.role()
	path := Mount(r.CA) + "/sign/" + role
	if r.Issuer != "" {
		path = issuerPath(r.CA, r.Issuer) + "/sign/" + role
	}
	answer, err := c.write(ctx, path, body)
	if statusOf(err) == http.StatusBadRequest { // The role is new, or someone has deleted it.
		if _, err = c.write(ctx, Mount(r.CA)+"/roles/"+role, settings); err == nil {
			answer, err = c.write(ctx, path, body)
		}
	}
	if err != nil {
		return nil, err
	}
	return []byte(text(answer, "certificate") + "\n"), nil
}

// Tidy has Vault drop its copies of expired certificates, in the background.
func (c *Client) Tidy(ctx context.Context) error {
	var failures []error
	for _, ca := range CAs {
		_, err := c.write(ctx, Mount(ca)+"/tidy", fields{"tidy_cert_store": true, "tidy_revocation_list": true, "safety_buffer": time.Minute.String()})
		if failures = append(failures, err); err != nil && statusOf(err) == 0 {
			break // The other engines are out of reach too.
		}
	}
	return errors.Join(failures...)
}
