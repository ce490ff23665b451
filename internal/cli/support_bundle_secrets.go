package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/support"
	"github.com/slipway-k8s/slipway/op/resource"
)

// learnSecrets teaches the scrubber all that it can. Earlier files count too, since a journal outlasts a setting.
func (c *supportCollector) learnSecrets(ctx context.Context, history []store.Revision) error {
	template, templateErr := c.store.SabakanTemplate(ctx)
	files := []*slipway.Cluster{c.st.Cluster, &template}
	for _, revision := range history {
		files = append(files, revision.Cluster)
	}
	for _, settings := range c.st.Settings {
		files = append(files, &slipway.Cluster{Options: settings.Options, NodeGroups: settings.NodeGroups, HTTPProxy: settings.Pulls.Proxy})
	}
	for _, file := range files {
		c.scrubber.Learn(support.SecretsOf(file)...)
	}
	inventory, inventoryErr := c.store.Setting(ctx, store.SabakanURL)
	c.scrubber.Learn(redact.Suspects(inventory)...)

	authority, err := pki.OpenExisting(ctx, c.store, c.config.KeyFile)
	if err == nil {
		var known []string
		// A Vault that hangs must leave time for the rest.
		asking, cancel := context.WithTimeoutCause(ctx, c.options.timeout/4, errors.New("the store or Vault took more than a quarter of --timeout"))
		defer cancel()
		known, err = authority.KnownSecrets(asking)
		err = support.Cause(asking, err)
		c.scrubber.Learn(known...)
	} else {
		err = unlessNotFound(err)
	}
	return errors.Join(unlessNotFound(templateErr), unlessNotFound(inventoryErr), err, c.learnResources(authority))
}

func unlessNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// learnResources skips those that are sealed if authority is nil.
func (c *supportCollector) learnResources(authority *pki.Authority) (failure error) {
	for key, r := range c.st.Resources {
		stored := r.Read()
		if !stored.IsSecret() || stored.Sealed != nil && authority == nil {
			continue
		}
		secret, err := resource.Unseal(stored, authority)
		if err != nil {
			failure = fmt.Errorf("%s: %w", key, err)
		}
		c.scrubber.Learn(support.ValuesOf(secret)...)
	}
	return failure
}
