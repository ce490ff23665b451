package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

// change is what an Ensure has to do. Planning it writes nothing, so a request that cannot be met does no harm.
type change struct {
	*machine
	old, record *record
	steps       []func(context.Context) error
	unitChanged bool
	retiredKeys []string
}

func (c *change) add(step func() error) {
	c.steps = append(c.steps, func(context.Context) error { return step() })
}

func (m *machine) planChange(request agentapi.Ensure, generated []service.File, account owner) (*change, error) {
	spec := request.Spec
	old, err := m.record(spec.Name)
	if err != nil {
		return nil, err
	}
	if old == nil {
		old = &record{Name: spec.Name}
	}
	r := nextRecord(old, spec, account)
	c := &change{machine: m, old: old, record: r, retiredKeys: request.RetiredKeys}

	var errs []error
	for _, dir := range spec.Dirs {
		c.planDir(dir)
	}
	for _, bind := range spec.Binds {
		r.BindSources = append(r.BindSources, bind.Source)
		if !m.exists(bind.Source) {
			c.add(func() error { return m.makePath(bind.Source) })
		}
	}
	for _, p := range spec.Programs {
		errs = append(errs, c.planProgram(p))
	}
	for _, certificate := range spec.Certificates {
		r.Certificates = append(r.Certificates, certificate.Path)
		errs = append(errs, c.planCertificate(certificate.Path, request.Issued[certificate.Path], request.Reloaded))
	}
	for _, f := range spec.Files {
		errs = append(errs, c.planFile(f, request.Secrets, account))
	}
	// The unit comes after all that it needs, and the link that has it started at boot comes last.
	for _, f := range slices.Backward(generated) {
		errs = append(errs, c.planFile(f, nil, owner{}))
	}
	links := r.links()
	for _, link := range slices.Backward(slices.Sorted(maps.Keys(links))) {
		if !m.linksTo(link, links[link]) {
			c.add(func() error { return m.link(link, links[link]) })
		}
	}

	paths := r.paths()
	r.Leftovers = slices.DeleteFunc(slices.Concat(old.Leftovers, old.paths()), func(p string) bool { return slices.Contains(paths, p) })
	r.Unfinished = old.Unfinished || r.Outdates || len(c.steps) > 0 || r.Hashes != old.Hashes || len(r.Leftovers) > 0
	return c, errors.Join(errs...)
}

// nextRecord carries over what a service remembers from one Spec to the next.
func nextRecord(old *record, spec service.Spec, account owner) *record {
	r := &record{
		Name: spec.Name, Generation: spec.Generation, Hashes: spec.Hashes(), Programs: spec.Programs, Owner: account,
		RunsPods: spec.RunsPods, Readiness: spec.Readiness, Liveness: spec.Liveness, CleanupArgs: spec.CleanupArgs,
		Proven: old.Proven, ProvenHash: old.ProvenHash, ProvenPrograms: old.ProvenPrograms, PreviousPrograms: old.PreviousPrograms,
		Copies: map[string][]string{}, Inodes: old.Inodes, StaleInvocation: old.StaleInvocation,
	}
	maps.Copy(r.Copies, old.Copies)
	r.Outdates = old.Outdates || r.Hashes.Restart != old.Hashes.Restart
	if !slices.Equal(r.Programs, old.Programs) {
		r.PreviousPrograms = old.Programs
	}
	if r.confirmed() {
		r.Proven = r.Generation
	}
	return r
}

func (c *change) planDir(dir service.Dir) {
	c.record.Dirs = append(c.record.Dirs, dir.Path)
	account := c.record.Owner
	if dir.Mode == 0 {
		dir.Mode = 0o755
	}
	info, err := os.Stat(c.at(dir.Path))
	if err == nil && !account.owns(info) && path.Dir(dir.Path) == service.VolumeRoot {
		c.add(func() error { return c.handOver(dir.Path, account) })
	}
	if err != nil || !info.IsDir() || !account.owns(info) || info.Mode().Perm() != dir.Mode.Perm() {
		c.add(func() error { return c.makeDir(dir.Path, dir.Mode, account) })
	}
}

func (c *change) planProgram(p service.Program) error {
	inode, known := c.record.Inodes[p.Path()]
	switch {
	case c.intact(p):
		if known && inode != c.inodes([]service.Program{p})[p.Path()] {
			c.record.Outdates = true
		}
	case p.Self:
		c.record.Outdates = true
		c.steps = append(c.steps, func(ctx context.Context) error {
			return c.locked(ctx, sharedLock, exclusive, func() error { return c.installSelf(p) })
		})
	default:
		return fmt.Errorf("the program %s is missing or damaged, and must be pushed first", p.Path())
	}
	if p.CopyTo != "" {
		return c.planCopy(p)
	}
	return nil
}

func (c *change) planCopy(p service.Program) error {
	want := p.Digest
	if p.Self {
		source := c.executable
		if c.intact(p) {
			source = c.at(p.Path())
		}
		var err error
		if want, _, err = c.digests.digest(source); err != nil {
			return err
		}
	}
	ours := []string{want}
	if c.exists(p.CopyTo) {
		have, _, _ := c.digests.digest(c.at(p.CopyTo))
		if have == want || !slices.Contains(c.record.Copies[p.CopyTo], have) {
			return nil
		}
		ours = append(ours, have)
	}
	c.record.Copies[p.CopyTo] = ours
	c.add(func() error { return c.copyProgram(c.at(p.Path()), p.CopyTo) })
	return nil
}

func (c *change) planFile(f service.File, secrets map[service.Secret][]byte, account owner) error {
	content := []byte(f.Content)
	want := recordedFile{Path: f.Path, Mode: f.Mode, Digest: service.Digest(content), Owner: account}
	if f.Secret != "" {
		content, want.Digest = secrets[f.Secret], f.SecretDigest
		// The Spec that last worked may name an earlier version, which travels under another name.
		for _, other := range secrets {
			if service.Digest(other) == want.Digest {
				content = other
			}
		}
	}
	if f.Template {
		var err error
		if content, err = c.fill(f, secrets, &want); err != nil {
			return err
		}
	}
	if want.Mode == 0 {
		want.Mode = 0o600
	}
	c.record.Files = append(c.record.Files, want)
	if f.Current && !f.Live && !slices.ContainsFunc(c.old.Files, func(was recordedFile) bool { return was.Path == f.Path && was.Digest == want.Digest }) {
		c.record.Outdates = true // Another service may have written it already.
	}
	if c.contentProblem(want) == "" {
		c.planAccess(f.Path, want.Mode, account)
		return nil
	}
	if service.Digest(content) != want.Digest {
		return fmt.Errorf("%s needs the secret %s, which was not sent or has another digest", f.Path, f.Secret)
	}
	if f.Secret == service.EncryptionConfig {
		if err := c.checkKeysKept(f.Path, content); err != nil {
			return err
		}
	}
	c.record.Outdates = c.record.Outdates || !f.Live
	c.unitChanged = c.unitChanged || f.Path == unitfile.UnitPath(c.record.Name)
	c.add(func() error { return c.write(f.Path, content, want.Mode, account) })
	return nil
}

func (c *change) planAccess(path string, mode fs.FileMode, account owner) {
	if c.accessProblem(path, mode, account) != "" {
		c.add(func() error { return c.setAccess(path, mode, account) })
	}
}
