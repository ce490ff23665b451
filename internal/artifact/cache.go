// Package artifact gets the programs that nodes run, from their official
// downloads, a mirror, a folder or imported bundles.
//
// A program is returned only if it matches its published checksum, the digest
// pinned for it, and the architecture asked for. Errors that trying again
// cannot mend have a method Permanent() bool. No error holds a mirror's password.
package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"regexp"
	"sync"

	"github.com/slipway-k8s/slipway/internal/packed"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

// Source says where programs come from. With neither Mirror nor Directory, they come from the official downloads.
type Source struct {
	// Mirror is a URL that serves each official download at <Mirror>/<host>/<path>.
	Mirror string
	// CA holds PEM certificates to trust for the mirror, and Credential names its login.
	CA, Credential string
	// Directory holds <component>/<version>/<arch>/<name>, with <name>.sha256 beside it.
	Directory string
}

// File is a verified program on the local disk.
type File struct {
	Path string
	// Digest is the SHA-256 of the program, in lower-case hex.
	Digest string
	Size   int64
}

// Cache keeps downloaded programs in a folder that is laid out like a
// Source's Directory. Goroutines may share a Cache, and processes its folder.
type Cache struct {
	// Packed keeps programs compressed for their way to nodes.
	Packed *packed.Cache

	secrets   Secrets
	dir       string
	web       downloader
	inspector inspector

	mu      sync.Mutex
	flights map[string]*flight
	// contents holds, by an asset's digest, the digests of the programs in it,
	// so that an asset that contradicts a pin is not downloaded over and over.
	contents map[string]map[string]string
}

// A flight is a download in progress.
type flight struct {
	done chan struct{}
	// err is set if the download failed in a way that concerns all who wait for it.
	err error
}

// Secrets unseals a stored secret.
type Secrets func(context.Context, service.Secret) ([]byte, error)

// NewCache returns a cache in dir, which is made when first needed. Without secrets, no Source may name a credential.
func NewCache(dir string, secrets Secrets) *Cache {
	return &Cache{
		Packed: packed.NewCache(dir), secrets: secrets, dir: dir, web: newDownloader(),
		flights: map[string]*flight{}, contents: map[string]map[string]string{},
	}
}

// Login unseals a credential, and leaves out its salt. It is zero for an empty name.
func (c *Cache) Login(ctx context.Context, credential string) (login service.Login, err error) {
	if credential == "" {
		return login, nil
	}
	if c.secrets == nil {
		return login, permanentf("the credential %s cannot be read before the cluster's first apply", credential)
	}
	stored, err := c.secrets(ctx, service.CredentialSecret(credential))
	if err != nil {
		return login, fmt.Errorf("read the credential %s: %w", credential, err)
	}
	var unsealed service.Login
	if json.Unmarshal(stored, &unsealed) != nil {
		return login, permanentf("the credential %s is damaged: store it again with `ckecli credential set`", credential)
	}
	return service.Login{Username: unsealed.Username, Password: unsealed.Password}, nil
}

// Fetch returns p, downloading it if need be. If pinned is not empty, it is the digest that p must have.
// A file in a Directory is used in place. Imported bundles supply what a Directory lacks, and go before any download.
func (c *Cache) Fetch(ctx context.Context, src Source, p release.Program, pinned string) (File, error) {
	file, err := c.fetch(ctx, src, p, pinned)
	if err != nil {
		return File{}, fmt.Errorf("get %s: %w", p, err)
	}
	return file, nil
}

func (c *Cache) fetch(ctx context.Context, src Source, p release.Program, pinned string) (File, error) {
	if src.Mirror != "" && src.Directory != "" {
		return File{}, permanentf("both a mirror and a directory are set for artifacts: keep one")
	}
	if err := Validate(p); err != nil {
		return File{}, err
	}
	var file File
	var err error
	if src.Directory != "" {
		if file, err = c.fromDirectory(src.Directory, p, pinned); !isMissing(err) {
			return file, err
		}
	}
	file, unimported := c.fromBundles(p, pinned)
	if unimported == nil {
		return file, nil
	}
	if src.Directory == "" {
		file, err = c.fromWeb(ctx, src, p, pinned)
	}
	if err == nil || ctx.Err() != nil || errors.Is(unimported, errNoBundles) {
		return file, err
	}
	// Only the source's failure says whether another try may help.
	return File{}, fmt.Errorf("%s. Its other source failed: %w", unimported.Error(), err)
}

var (
	versionSyntax = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`)
	// Whoever builds Slipway chooses its version.
	ownVersionSyntax = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+~_-]*$`)
)

// Validate refuses a program that Slipway does not know. The Path of any other stays inside its folder.
func Validate(p release.Program) error {
	syntax := versionSyntax
	if p.Name == release.NodeAgent {
		syntax = ownVersionSyntax
	}
	switch {
	case p.Component() == "":
		return permanentf("no program is named %q", p.Name)
	case !syntax.MatchString(p.Version):
		return permanentf("%q is not a version like 1.2.3", p.Version)
	}
	return checkArchSupported(p.Arch)
}

func pathIn(dir string, p release.Program) string { return filepath.Join(dir, p.Path()) }

func (c *Cache) fromDirectory(dir string, p release.Program, pinned string) (File, error) {
	path := pathIn(dir, p)
	found, err := c.inspector.inspect(path)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, missingError{permanentf("%s is missing: put the program there, with its checksum in %s", path, p.Name+checksumSuffix)}
	}
	if err != nil {
		return File{}, err
	}
	want, err := readChecksumBeside(path, p)
	if err != nil {
		return File{}, err
	}
	if found.Digest != want {
		return File{}, permanentf("%s is corrupt: its SHA-256 is %s, but %s says %s; replace it with a good copy",
			path, found.Digest, p.Name+checksumSuffix, want)
	}
	if err := found.checkArch(path, p.Arch); err != nil {
		return File{}, err
	}
	return found.File, checkPin(path, found.Digest, pinned)
}

func (c *Cache) fromWeb(ctx context.Context, src Source, p release.Program, pinned string) (File, error) {
	site, err := parseMirror(src.Mirror)
	if err != nil {
		return File{}, err
	}
	a := assetOf(p)
	key := site.url(a.location)
	for {
		if file, err := c.fromDirectory(c.dir, p, pinned); err == nil {
			return file, nil
		}
		f, first := c.join(key)
		if first {
			return c.lead(ctx, key, f, func() (File, error) { return c.refill(ctx, src, site, a, p, pinned) })
		}
		select {
		case <-ctx.Done():
			return File{}, ctx.Err()
		case <-f.done:
			if f.err != nil {
				return File{}, f.err
			}
		}
	}
}

func (c *Cache) join(key string) (f *flight, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.flights[key]; f != nil {
		return f, false
	}
	f = &flight{done: make(chan struct{})}
	c.flights[key] = f
	return f, true
}

func (c *Cache) lead(ctx context.Context, key string, f *flight, work func() (File, error)) (File, error) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.flights, key)
		close(f.done)
	}()
	file, err := work()
	if ctx.Err() == nil && errors.As(err, new(downloadError)) {
		f.err = err
	}
	return file, err
}

// refill downloads a and caches its programs, unless p in it is not the one wanted.
func (c *Cache) refill(ctx context.Context, src Source, site site, a asset, p release.Program, pinned string) (File, error) {
	// Another flight may have landed since the caller looked.
	if file, err := c.fromDirectory(c.dir, p, pinned); err == nil {
		return file, nil
	}
	login, err := c.Login(ctx, src.Credential)
	if err != nil {
		return File{}, err
	}
	site.user = login.Userinfo()
	web := c.web
	if src.CA != "" {
		web.client = newClient(src.CA, http.ProxyFromEnvironment)
		defer web.client.CloseIdleConnections()
	}
	digest, err := web.checksum(ctx, site, a)
	if err != nil {
		return File{}, downloadError{err}
	}
	origin := p.Name + " from " + site.url(a.location)
	c.mu.Lock()
	known := c.contents[digest][p.Name]
	c.mu.Unlock()
	if known != "" {
		if err := checkPin(origin, known, pinned); err != nil {
			return File{}, err
		}
	}

	staged, err := newStaging(filepath.Dir(pathIn(c.dir, p)))
	if err != nil {
		return File{}, err
	}
	defer staged.discard()
	if err := web.asset(ctx, site, a, digest, staged.download); err != nil {
		return File{}, downloadError{err}
	}
	if err := staged.unpack(a); err != nil {
		return File{}, downloadError{fmt.Errorf("unpack %s: %w", site.url(a.location), err)}
	}
	c.mu.Lock()
	c.contents[digest] = staged.digests()
	c.mu.Unlock()

	program, ok := staged.programs[p.Name]
	if !ok {
		return File{}, permanentf("%s holds no %s: check that it is the official file", site.url(a.location), p.Name)
	}
	if err := errors.Join(program.checkArch(origin, p.Arch), checkPin(origin, program.Digest, pinned)); err != nil {
		return File{}, err
	}
	if err := staged.commit(); err != nil {
		return File{}, err
	}
	return c.fromDirectory(c.dir, p, pinned)
}

func checkPin(what, digest, pinned string) error {
	if pinned == "" || digest == pinned {
		return nil
	}
	return permanentf("%s has SHA-256 %s, but this cluster pinned %s: use a source with the same build as before", what, digest, pinned)
}
