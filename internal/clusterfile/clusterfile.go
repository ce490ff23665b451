// Package clusterfile reads and writes cluster.yml.
//
// A file gives the same cluster whatever its encoding, line ends, key case or use
// of anchors. One reading reports every problem, each with its line. Time and
// memory grow with the size of the file once its aliases are expanded, and that
// size is limited.
package clusterfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"

	"github.com/slipway-k8s/slipway"
)

// Load reads the file at path as Parse does. It also makes the paths under ssh
// and artifacts absolute, starting from the file's folder or, for ~/, from $HOME.
func Load(path string) (*slipway.Cluster, []Problem, error) { return load(path, Parse) }

// LoadTemplate is Load for a sabakan template, whose nodes are patterns without an address.
func LoadTemplate(path string) (*slipway.Cluster, []Problem, error) { return load(path, ParseTemplate) }

type parser func(name string, data []byte) (*slipway.Cluster, []Problem, error)

func load(path string, parse parser) (*slipway.Cluster, []Problem, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the cluster file: %w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return nil, nil, fmt.Errorf("read the cluster file: %w", err)
	}
	cluster, warnings, err := parse(path, data)
	if err != nil {
		return nil, warnings, err
	}
	if err := resolvePaths(cluster, filepath.Dir(path)); err != nil {
		return nil, warnings, fmt.Errorf("%s: %w", path, err)
	}
	return cluster, warnings, nil
}

// Parse returns the valid cluster that data describes, and any warnings. Else it
// returns the warnings and an error of type [Problems]. Messages call the file name.
func Parse(name string, data []byte) (*slipway.Cluster, []Problem, error) {
	return parseChecked(name, data, (*slipway.Cluster).Validate)
}

// ParseTemplate is Parse for a sabakan template.
func ParseTemplate(name string, data []byte) (*slipway.Cluster, []Problem, error) {
	return parseChecked(name, data, (*slipway.Cluster).ValidateTemplate)
}

func parseChecked(name string, data []byte, validate func(*slipway.Cluster) error) (*slipway.Cluster, []Problem, error) {
	root, fatal := parseDocument(data)
	if fatal != nil {
		fatal.File = name
		return nil, nil, Problems{*fatal}
	}
	d := newDecoder(name, root.Line)
	// Going through JSON keeps one meaning for the struct tags, in files and in the store.
	stored, err := json.Marshal(d.value(root, reflect.TypeFor[slipway.Cluster](), place{}))
	cluster := new(slipway.Cluster)
	if err == nil {
		err = json.Unmarshal(stored, cluster)
	}
	if err != nil {
		return nil, nil, Problems{{File: name, Line: root.Line, Message: err.Error()}}
	}
	normalize(cluster)

	invalid, _ := errors.AsType[slipway.FieldErrors](validate(cluster))
	errs := byLine(append(d.errs, d.locate(invalid)...))
	warnings := byLine(append(d.warnings, d.locate(cluster.Warnings())...))
	if len(errs) > 0 {
		return nil, warnings, Problems(errs)
	}
	return cluster, warnings, nil
}

// Marshal returns the cluster as `ckecli cluster get` prints it.
func Marshal(cluster *slipway.Cluster) ([]byte, error) {
	stored, err := json.Marshal(cluster)
	if err != nil {
		return nil, fmt.Errorf("print the cluster: %w", err)
	}
	// sigs.k8s.io/yaml prints the same, but it reads the JSON as YAML on the way,
	// which fails on some characters.
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, fmt.Errorf("print the cluster: %w", err)
	}
	return yamlv2.Marshal(tree)
}

func normalize(c *slipway.Cluster) {
	c.Options.Etcd.VolumeName = cmp.Or(c.Options.Etcd.VolumeName, slipway.DefaultEtcdVolumeName)
	c.Options.Kubelet.CRIEndpoint = cmp.Or(c.Options.Kubelet.CRIEndpoint, slipway.DefaultCRIEndpoint)
	if strings.HasPrefix(c.KubernetesVersion, "v1") {
		c.KubernetesVersion = c.KubernetesVersion[1:]
	}
	c.ServiceSubnet = slipway.CanonicalSubnets(c.ServiceSubnet)
	if c.PodNetwork != nil {
		c.PodNetwork.Subnet = slipway.CanonicalSubnets(c.PodNetwork.Subnet)
	}
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.Address, n.SecondaryAddress = slipway.CanonicalAddress(n.Address), slipway.CanonicalAddress(n.SecondaryAddress)
	}
}

// localPaths returns the fields that name a file on the controller's host, and are set.
func localPaths(c *slipway.Cluster) []*string {
	paths := []*string{&c.Artifacts.Directory, &c.SSH.Bastion.KeyFile}
	for _, list := range [][]string{c.SSH.KeyFiles, c.SSH.KnownHostsFiles, c.SSH.ConfigFiles} {
		for i := range list {
			paths = append(paths, &list[i])
		}
	}
	for i := range c.Nodes {
		paths = append(paths, &c.Nodes[i].SSH.KeyFile)
	}
	return slices.DeleteFunc(paths, func(path *string) bool { return *path == "" })
}

func resolvePaths(c *slipway.Cluster, dir string) error {
	for _, path := range localPaths(c) {
		resolved, err := resolvePath(*path, dir)
		if err != nil {
			return fmt.Errorf("resolve %q: %w; write an absolute path", *path, err)
		}
		*path = resolved
	}
	return nil
}

func resolvePath(path, dir string) (string, error) {
	switch {
	case filepath.IsAbs(path):
		return path, nil
	case path == "~" || strings.HasPrefix(path, "~/"):
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	case strings.HasPrefix(path, "~"):
		return "", errors.New("only ~/ is expanded")
	default:
		return filepath.Abs(filepath.Join(dir, path))
	}
}
