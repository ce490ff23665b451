// Package config reads config.yml, which says where the store is and how the daemon serves, and finds the state folder.
// It creates nothing, and needs no file: the default is the embedded store.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// The values of settings that are left out.
const (
	DefaultPath    = "/etc/cke/config.yml"
	DefaultPrefix  = "/cke/"
	DefaultTimeout = 2 * time.Second
)

const maxFileSize = 1 << 20

// Config says how to reach the store and unseal its keys, and how the daemon serves and campaigns.
type Config struct {
	// StateDir holds the embedded store and caches. Load makes it and KeyFile absolute.
	StateDir string
	KeyFile  string

	// Endpoints are those of an external etcd. With none, the store is embedded.
	Endpoints []string
	Prefix    string
	// Timeout limits the first contact with an external etcd, and the health probe.
	Timeout  time.Duration
	Username string
	Password string

	TLSCAFile   string
	TLSCA       string
	TLSCertFile string
	TLSKeyFile  string
	TLSCert     string
	TLSKey      string

	Serving  Serving
	Election Election

	// Warnings name the keys of the file that were ignored.
	Warnings []string
}

// Embedded reports whether the store lives in the state folder.
func (c Config) Embedded() bool { return len(c.Endpoints) == 0 }

// Load reads the file at path. An empty path means $CKE_CONFIG, or else DefaultPath, which alone may be absent.
// An empty stateDir means $CKE_STATE_DIR, or else /var/lib/cke for root and the XDG state folder for others.
// $CKE_INSTANCE changes both: see LoadInstance.
func Load(path, stateDir string) (Config, error) { return LoadInstance("", path, stateDir) }

func load(path string, optional bool, stateDir string) (Config, error) {
	c := Config{Prefix: DefaultPrefix, Timeout: DefaultTimeout}
	if err := c.read(path); err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
		return Config{}, fmt.Errorf("config file %s: %w", path, err)
	}
	stateDir, err := findStateDir(stateDir, os.Geteuid() == 0)
	if err != nil {
		return Config{}, err
	}
	c.StateDir = stateDir
	c.KeyFile = cmp.Or(c.KeyFile, filepath.Join(stateDir, "cke.key"))
	for _, file := range append(c.Serving.paths(), &c.KeyFile) {
		if *file == "" {
			continue
		}
		if !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
		if *file, err = filepath.Abs(*file); err != nil {
			return Config{}, err
		}
	}
	return c, nil
}

func findStateDir(named string, root bool) (string, error) {
	if dir := cmp.Or(named, os.Getenv("CKE_STATE_DIR")); dir != "" {
		return filepath.Abs(dir)
	}
	if root {
		return "/var/lib/cke", nil
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "cke"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the state folder: %w; set CKE_STATE_DIR", err)
	}
	return filepath.Join(home, ".local", "state", "cke"), nil
}

func (c *Config) read(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err) // The caller names the path.
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return err
	}
	if len(text) > maxFileSize {
		return errors.New("it is larger than 1 MiB")
	}
	if problem := c.decode(path, text); problem != nil {
		return problem
	}
	return c.validate()
}

func (c *Config) validate() error {
	switch {
	case slices.Contains(c.Endpoints, ""):
		return errors.New("endpoints: an entry is empty")
	case c.Embedded() && (c.Username != "" || c.usesTLS()):
		return errors.New("it has a login or TLS settings but no endpoints; add endpoints " +
			"(CKE's default was http://127.0.0.1:2379), or remove those settings to use the embedded store")
	case (c.Username == "") != (c.Password == ""):
		return errors.New("username and password go together")
	case (c.TLSCertFile == "") != (c.TLSKeyFile == ""):
		return errors.New("tls-cert-file and tls-key-file go together")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("tls-cert and tls-key go together")
	}
	return c.Serving.validate()
}
