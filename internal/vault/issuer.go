package vault

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
)

func issuerPath(ca service.CA, issuer string) string {
	return Mount(ca) + "/issuer/" + cmp.Or(issuer, "default")
}

// EnsureIssuer returns the PEM certificate of an engine's root of that name, which it makes if need be.
// The engine goes on signing as before.
func (c *Client) EnsureIssuer(ctx context.Context, ca service.CA, name, commonName string) (string, error) {
	config, err := c.read(ctx, Mount(ca)+"/config/issuers")
	switch {
	case err != nil:
		return "", err
	case config == nil:
		return "", fmt.Errorf("%s cannot hold two roots in %s; that takes Vault 1.11 or later", c.config.name(), Mount(ca))
	case config.Data["default_follows_latest_issuer"] == true:
		return "", fmt.Errorf("%s would sign with a new root before it is trusted; turn default_follows_latest_issuer off in %s/config/issuers", c.config.name(), Mount(ca))
	}
	answer, err := c.read(ctx, issuerPath(ca, name))
	if answer == nil && (err == nil || strings.Contains(err.Error(), "unable to find PKI issuer")) {
		settings := rootSettings(commonName)
		settings["issuer_name"] = name
		answer, err = c.write(ctx, Mount(ca)+"/issuers/generate/root/internal", settings)
	}
	return strings.TrimSpace(text(answer, "certificate")) + "\n", err
}

// CrossSign has an issuer, or the default one if that is empty, vouch for another root. Both certificates are PEM.
func (c *Client) CrossSign(ctx context.Context, ca service.CA, issuer, root string) (string, error) {
	answer, err := c.write(ctx, issuerPath(ca, issuer)+"/sign-self-issued", fields{"certificate": root})
	return strings.TrimSpace(text(answer, "certificate")) + "\n", err
}

// SetDefaultIssuer names the issuer that signs where none is named.
func (c *Client) SetDefaultIssuer(ctx context.Context, ca service.CA, issuer string) error {
	_, err := c.write(ctx, Mount(ca)+"/config/issuers", fields{"default": issuer})
	return err
}
