package upcheck

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

// Upgrade is what to check.
type Upgrade struct {
	Cluster *slipway.Cluster
	// From is what runs, and Walk every release that is to come, in order.
	From release.Versions
	Walk []release.Versions
	// Pins holds the digests that programs must have, as far as they are fixed yet.
	Pins map[release.Program]string
}

// HasSettings reports whether Arguments has anything to ask.
func (u Upgrade) HasSettings() bool { return len(u.Walk) > 0 && len(usages(u.Cluster)) > 0 }

// Arguments finds the flags and feature gates that the programs on the walk reject, each with the first version that does.
// It fetches this machine's builds into cacheDir. An error means that another try may find out more, and is among the findings.
func Arguments(ctx context.Context, u Upgrade, cacheDir string, secrets artifact.Secrets) ([]slipway.UpgradeFinding, error) {
	c := &check{Upgrade: u, cacheDir: cacheDir, cache: artifact.NewCache(cacheDir, secrets), opened: map[release.Program]*program{}, reported: map[string]bool{}}
	defer func() { _ = os.RemoveAll(c.scratchDir) }()
	all := usages(u.Cluster)
	for _, versions := range u.Walk {
		for _, one := range all {
			c.examine(ctx, one, versions)
		}
	}
	return c.findings, errors.Join(c.passing, ctx.Err())
}

type check struct {
	Upgrade
	cacheDir, scratchDir string
	cache                *artifact.Cache
	// opened holds nil for a program that cannot be asked.
	opened   map[release.Program]*program
	reported map[string]bool
	findings []slipway.UpgradeFinding
	passing  error
}

func (c *check) examine(ctx context.Context, u usage, versions release.Versions) {
	subject := versions.Program(string(u.program), runtime.GOARCH)
	if subject.Version == c.From.Of(subject.Component()) {
		return
	}
	if len(u.flags) > 0 {
		refused, asked := c.ask(ctx, subject, func(p *program) ([]refusal, error) { return p.refusedFlags(ctx, u.flags) })
		if !asked {
			refused = knownRefusals(subject, u.flags)
		}
		c.reject(subject, refused)
	}
	if len(u.gates) == 0 {
		return
	}
	judge := subject
	if u.program == service.Kubelet || u.program == service.Proxy {
		// These two set their gates only on the way to serving. All programs of a release know the same gates.
		judge.Name, u.flags = string(service.APIServer), nil
	}
	refused, _ := c.ask(ctx, judge, func(p *program) ([]refusal, error) { return p.refusedGates(ctx, u) })
	c.reject(subject, refused)
}

// knownRefusals is what holds without asking the program.
func knownRefusals(p release.Program, flags []setting) (refused []refusal) {
	for _, f := range flags {
		if p.Component() == release.Etcd && !before(p.Version, "3.7") && strings.HasPrefix(strings.TrimLeft(f.name, "-"), "experimental-") {
			refused = append(refused, refusal{f, "every --experimental flag was removed in 3.7"})
		}
	}
	return refused
}

// ask puts a question to a program, or notes once that it cannot be asked.
func (c *check) ask(ctx context.Context, name release.Program, question func(*program) ([]refusal, error)) (refused []refusal, asked bool) {
	var err error
	p, tried := c.opened[name]
	if !tried {
		p, err = c.open(ctx, name)
	} else if p == nil {
		return nil, false
	}
	if err == nil {
		if refused, err = question(p); err != nil {
			c.passing = err // It ran a moment ago.
		}
	}
	if err != nil {
		p = nil
		c.findings = append(c.findings, slipway.UpgradeFinding{
			Kind: slipway.FindingUnchecked, Component: name.Name, Version: name.Version,
			Message: fmt.Sprintf("%s %s could not be asked which settings it takes: %v", name.Name, name.Version, err),
		})
	}
	c.opened[name] = p
	return refused, err == nil
}

func (c *check) open(ctx context.Context, name release.Program) (*program, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("it runs only on Linux")
	}
	file, err := c.cache.Fetch(ctx, delivery.Source(c.Cluster.Artifacts), name, c.Pins[name])
	if err != nil {
		if !errors.As(err, new(interface{ Permanent() bool })) {
			c.passing = err
		}
		return nil, err
	}
	return open(ctx, file.Path, c.scratch)
}

// scratch is in the cache, since programs often may not run from the folder for temporary files.
func (c *check) scratch() (dir string, err error) {
	if c.scratchDir == "" {
		if err = os.MkdirAll(c.cacheDir, 0o755); err == nil {
			c.scratchDir, err = os.MkdirTemp(c.cacheDir, ".probe-")
		}
	}
	return c.scratchDir, err
}

func (c *check) reject(p release.Program, refused []refusal) {
	for _, r := range refused {
		key := r.at + " " + r.name
		if c.reported[key] {
			continue
		}
		c.reported[key] = true
		what, remedy := r.name, "remove or replace it"
		if !strings.HasPrefix(what, "-") {
			what = "the feature gate " + what
		}
		if slices.ContainsFunc(c.Walk, func(v release.Versions) bool { return before(p.Version, v.Of(p.Component())) }) {
			remedy += ", or if a later version brings it, add it after the upgrade"
		}
		c.findings = append(c.findings, slipway.UpgradeFinding{
			Kind: slipway.FindingRejected, Component: p.Name, Version: p.Version, Subject: r.name,
			Message: fmt.Sprintf("%s %s rejects %s in %s (%s): %s", p.Name, p.Version, what, r.at, r.reason, remedy),
		})
	}
}
