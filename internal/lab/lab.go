// Package lab runs hosts with real systemd and sshd on one Linux machine, on a network with no link to the outside.
//
// One process, the keeper, owns a lab's network namespace and is the parent of its hosts. Nothing is mounted
// or named in the machine's own namespaces, and the lab's cgroup is recorded before it is made, so
// Down can remove everything whichever process died, and whenever.
package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/slipway-k8s/slipway/internal/lab/cgroup"
	"github.com/slipway-k8s/slipway/internal/lab/image"
)

// User is the login on every host. It is not root, and has sudo without a password.
const User = image.User

// Files in a lab's folder.
const (
	ClusterFile    = "cluster.yml"
	ConfigFile     = "config.yml"
	KubeconfigFile = "kubeconfig"
	KeyFile        = "id_ed25519"
	KnownHostsFile = "known_hosts"
	StateDir       = "state"

	recordFile = "lab.json"
	keeperLog  = "keeper.log"
	hostsDir   = "hosts"
	socketFile = hostsDir + "/keeper.sock"
)

const recordVersion = 1

// Errors that callers may test for.
var (
	ErrNotUp  = errors.New("is not up")
	ErrExists = errors.New("already exists")
)

// Lab is a handle on a lab. It holds no resources, and is safe for concurrent use.
type Lab struct {
	// Name tells labs apart.
	Name string `json:"-"`
	// Dir is the lab's folder.
	Dir string `json:"-"`
	// Hosts lists control planes, then workers, then spares.
	Hosts []Host `json:"hosts"`
	// APIEndpoint leads to an API server, both from the machine and from the lab's network.
	APIEndpoint netip.AddrPort `json:"api_endpoint"`
	// KubernetesVersion is the version that the lab's cluster.yml was written with.
	KubernetesVersion string `json:"kubernetes_version"`
	// Artifacts is the folder of programs that the lab's cluster.yml names.
	Artifacts string `json:"artifacts"`

	binary string
	images map[string]hostImage
	cgroup cgroup.Group
}

// record is the content of lab.json.
type record struct {
	Version int `json:"version"`
	*Lab
	Images map[string]hostImage `json:"images"`
	Cgroup cgroup.Group         `json:"cgroup"`
}

// CacheDir returns the folder of host images, artifacts and labs: $CKE_CACHE_DIR, or slipway in the user's cache.
func CacheDir() (string, error) {
	if dir := os.Getenv("CKE_CACHE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find the cache folder: %w; set CKE_CACHE_DIR", err)
	}
	return filepath.Join(dir, "slipway"), nil
}

var validName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?$`)

// locate names a lab's folder without reading it. The empty name means $CKE_LAB, or else "default".
func locate(name string) (*Lab, error) {
	if name == "" {
		name = os.Getenv("CKE_LAB")
	}
	if name == "" {
		name = "default"
	}
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("lab name %q: use up to 32 lower-case letters, digits and inner hyphens", name)
	}
	cache, err := CacheDir()
	if err != nil {
		return nil, err
	}
	return &Lab{Name: name, Dir: filepath.Join(cache, "labs", name)}, nil
}

// Open returns an existing lab, or ErrNotUp. The empty name means $CKE_LAB, or else "default".
// binary is the path of cke-lab, which Command and Exec run.
func Open(name, binary string) (*Lab, error) {
	l, err := locate(name)
	if err != nil {
		return nil, err
	}
	if l.binary, err = filepath.Abs(binary); err != nil {
		return nil, err
	}
	if err := l.load(); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Lab) load() error {
	data, err := os.ReadFile(l.Path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("lab %q %w: run `cke-lab up`, or choose another with CKE_LAB", l.Name, ErrNotUp)
	}
	if err != nil {
		return err
	}
	stored := record{Lab: l}
	if err := json.Unmarshal(data, &stored); err != nil {
		return fmt.Errorf("read %s: %w", l.Path(recordFile), err)
	}
	if stored.Version != recordVersion {
		return fmt.Errorf("%s has format %d, not %d: use the cke-lab that made it", l.Path(recordFile), stored.Version, recordVersion)
	}
	l.images, l.cgroup = stored.Images, stored.Cgroup
	return nil
}

// Path returns the path of a file in the lab's folder, such as ClusterFile.
func (l *Lab) Path(name string) string { return filepath.Join(l.Dir, name) }

// ConsoleLog returns the path of the file that collects a host's console output.
func (l *Lab) ConsoleLog(host string) string { return l.Path(host + ".console.log") }

// Host finds a host by name.
func (l *Lab) Host(name string) (Host, error) {
	var names []string
	for _, h := range l.Hosts {
		if h.Name == name {
			return h, nil
		}
		names = append(names, h.Name)
	}
	return Host{}, fmt.Errorf("lab %q has no host %q: choose from %s", l.Name, name, strings.Join(names, ", "))
}

func (l *Lab) cacheDir() string  { return filepath.Dir(filepath.Dir(l.Dir)) }
func (l *Lab) imagesDir() string { return filepath.Join(l.cacheDir(), "lab-images") }

func (l *Lab) hostCgroup(name string) cgroup.Group { return l.cgroup.Child(name) }

// lastLines quotes the end of a log for an error message.
func lastLines(path string) string {
	data, _ := os.ReadFile(path) // A missing log has nothing to add.
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}
