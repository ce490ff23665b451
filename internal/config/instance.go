package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// instanceName holds nothing that systemd would escape in a unit's name, or that could leave a folder.
var instanceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

// LoadInstance is Load for one of a host's several clusters, as the unit cke@NAME runs them. An empty name means
// $CKE_INSTANCE. An instance has defaults of its own for path and stateDir, and ignores their variables.
func LoadInstance(name, path, stateDir string) (Config, error) {
	if name = cmp.Or(name, os.Getenv("CKE_INSTANCE")); name != "" {
		return loadInstance(filepath.Dir(DefaultPath), name, path, stateDir)
	}
	named := cmp.Or(path, os.Getenv("CKE_CONFIG"))
	return load(cmp.Or(named, DefaultPath), named == "", stateDir)
}

func loadInstance(parent, name, path, stateDir string) (Config, error) {
	if !instanceName.MatchString(name) {
		return Config{}, fmt.Errorf("%q cannot name an instance: use up to 63 letters, digits, - and _, and begin with a letter or digit", name)
	}
	// Without this check, a mistyped name would get a new and empty store.
	folder := filepath.Join(parent, name)
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return Config{}, fmt.Errorf("this host has no instance %s: check the name, or make one with `mkdir -p %s`", name, folder)
	}
	return load(cmp.Or(path, filepath.Join(folder, "config.yml")), path == "", cmp.Or(stateDir, "/var/lib/cke-instances/"+name))
}
