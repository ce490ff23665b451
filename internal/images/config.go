// Package images turns static programs into container images and keeps them in
// a node's containerd, so that the node needs no registry. It also
// keeps images from a registry there, and packs ours for one.
//
// The same input always gives the same archive, byte for byte. An assembled image
// whose name is already there is never replaced: new content needs a new name.
package images

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
)

// Config is the content of the file given to "cke-node images --config".
type Config struct {
	// Ctr is the path of containerd's ctr program.
	Ctr string `json:"ctr"`
	// Socket is the path of containerd's socket.
	Socket string  `json:"socket"`
	Images []Image `json:"images"`
	Pulls  []Pull  `json:"pulls,omitempty"`
}

// Pull describes an image from a registry.
type Pull struct {
	// Name is the reference as containerd lists it: in full, with a tag or a digest.
	Name   string `json:"name"`
	Policy Policy `json:"policy"`
	// Runs is a word that the image's command must have, less any folder.
	Runs string `json:"runs"`
	// GetsArgs means that containers bring their own arguments, so that only the entry point counts.
	GetsArgs bool `json:"gets_args,omitempty"`
}

// Policy says when an image is pulled.
type Policy string

// The policies. Always pulls at each start of the service.
const (
	Always       Policy = "Always"
	Never        Policy = "Never"
	IfNotPresent Policy = "IfNotPresent"
)

// Image describes an image that holds one program.
type Image struct {
	// Name is a full reference, with a registry host and a tag.
	Name string `json:"name"`
	// Program is a static binary on the host. Empty means the running cke-node.
	Program string `json:"program,omitempty"`
	// Path is where the program goes in the image. It is the entry point.
	Path string `json:"path"`
	// Args are the default arguments, which a container's own replace.
	Args []string `json:"args,omitempty"`
	// User is "uid" or "uid:gid". Empty means root.
	User string `json:"user,omitempty"`
}

// Spec describes the image for Assemble.
func (i Image) Spec() Spec {
	return Spec{
		Name:       i.Name,
		Files:      []File{{Path: i.Path, Source: cmp.Or(i.Program, runningProgram)}},
		Entrypoint: []string{i.Path},
		Cmd:        i.Args,
		User:       i.User,
	}
}

// A runtime looks a shorter name up under docker.io, and would miss the image.
var fullReference = regexp.MustCompile(`^(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+)(:\d+)?(/[a-z0-9]+([._-]+[a-z0-9]+)*)+:\w[\w.-]{0,127}$`)

func checkName(name string) error {
	if !fullReference.MatchString(name) {
		return fmt.Errorf("%q is not of the form host.domain/name:tag", name)
	}
	return nil
}

func checkPath(p string) error {
	if !path.IsAbs(p) || p != path.Clean(p) || p == "/" {
		return fmt.Errorf("%q is not a clean absolute path of a file", p)
	}
	return nil
}

// Validate reports every problem in c.
func (c Config) Validate() error {
	var errs []error
	if c.Ctr == "" {
		errs = append(errs, errors.New("ctr: give the path of ctr"))
	}
	if !path.IsAbs(c.Socket) {
		errs = append(errs, fmt.Errorf("socket: %q is not an absolute path", c.Socket))
	}
	seen := map[string]bool{}
	for i, image := range c.Images {
		if err := checkName(image.Name); err != nil {
			errs = append(errs, fmt.Errorf("images[%d].name: %w", i, err))
		} else if seen[image.Name] {
			errs = append(errs, fmt.Errorf("images[%d].name: %s is listed twice", i, image.Name))
		}
		seen[image.Name] = true
		if err := checkPath(image.Path); err != nil {
			errs = append(errs, fmt.Errorf("images[%d].path: %w", i, err))
		}
	}
	for i, image := range c.Pulls {
		if image.Name == "" || image.Runs == "" || !slices.Contains([]Policy{Always, Never, IfNotPresent}, image.Policy) {
			errs = append(errs, fmt.Errorf("pulls[%d]: give name, runs, and a policy of Always, Never or IfNotPresent", i))
		}
	}
	return errors.Join(errs...)
}
