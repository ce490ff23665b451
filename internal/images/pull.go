package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/slipway-k8s/slipway/internal/cri"
	"github.com/slipway-k8s/slipway/internal/keeper"
)

const (
	pullTimeout = 5 * time.Minute
	// pullPatience is how long pulls may fail before that is more than a hiccup of the registry.
	pullPatience = 10 * time.Second
)

// A Keeper keeps a node's images, both those that it assembles and those from a registry.
type Keeper struct {
	Log *slog.Logger

	// refreshed holds what this process has pulled, which is enough for the policy Always.
	refreshed    map[string]bool
	failingSince time.Time
}

// Apply is Ensure followed by the pulls. When those keep failing, its error is a keeper.Fault.
func (k *Keeper) Apply(ctx context.Context, config Config) error {
	if err := Ensure(ctx, config, k.Log); err != nil || len(config.Pulls) == 0 {
		k.failingSince = time.Time{}
		return err
	}
	if k.failingSince.IsZero() {
		k.failingSince = time.Now()
	}
	err := k.keepPulled(ctx, config)
	if err == nil {
		k.failingSince = time.Time{}
	} else if time.Since(k.failingSince) >= pullPatience {
		return keeper.Fault{Err: err}
	}
	return err
}

func (k *Keeper) keepPulled(ctx context.Context, config Config) error {
	label, value, _ := strings.Cut(pinnedLabel, "=")
	pinned, err := config.ctr(ctx, listTimeout, nil, "list", "--quiet", fmt.Sprintf("labels.%q==%s", label, value))
	if err != nil {
		return err
	}
	for _, image := range config.Pulls {
		pulled, err := k.fetch(ctx, config.Socket, image)
		if err == nil && (pulled || !slices.Contains(strings.Fields(pinned), image.Name)) {
			_, err = config.ctr(ctx, listTimeout, nil, "label", image.Name, pinnedLabel)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fetch goes through CRI, since only there do containerd's logins, mirrors and CAs all apply.
// An unfit image is pulled again, as its tag may have been put right in the registry.
func (k *Keeper) fetch(ctx context.Context, socket string, image Pull) (pulled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	err = image.check(ctx, socket)
	switch {
	case image.Policy == Never && errors.Is(err, errAbsent):
		return false, fmt.Errorf("%s is not on the node, and its image_pull_policy is Never", image.Name)
	case image.Policy == Never, err == nil && (image.Policy != Always || k.refreshed[image.Name]):
		return false, err
	}
	if _, err := cri.Call(ctx, socket, "ImageService/PullImage", image.request()); err != nil {
		return false, fmt.Errorf("cannot pull %s: %s", image.Name, cause(err, image.Name))
	}
	if k.refreshed == nil {
		k.refreshed = map[string]bool{}
	}
	k.refreshed[image.Name] = true
	k.Log.Info("pulled an image", "name", image.Name)
	return true, image.check(ctx, socket)
}

// cause drops the beginning of containerd's error, which names the image over and over.
func cause(err error, name string) string {
	text, quoted := err.Error(), fmt.Sprintf("%q: ", name)
	if i := strings.LastIndex(text, quoted); i >= 0 {
		text = text[i+len(quoted):]
	}
	return strings.TrimPrefix(text, name+": ")
}

// request is both a PullImageRequest and an ImageStatusRequest.
func (p Pull) request() []byte {
	const imageField, nameField = 1, 1
	return cri.Field(imageField, cri.Field(nameField, []byte(p.Name)))
}

var errAbsent = errors.New("containerd does not have it")

// check keeps a reference that leads to some other image from becoming every pod's sandbox, or cluster DNS.
func (p Pull) check(ctx context.Context, socket string) error {
	const verboseField = 2
	status, err := cri.Call(ctx, socket, "ImageService/ImageStatus", append(p.request(), cri.True(verboseField)...))
	if err == nil && len(status) == 0 {
		err = errAbsent
	}
	var info struct{ ImageSpec oci.Image }
	if err == nil {
		err = json.Unmarshal(cri.Info(status, "info"), &info)
	}
	if err != nil {
		return fmt.Errorf("look at %s: %w", p.Name, err)
	}
	image := info.ImageSpec
	command := image.Config.Entrypoint
	if !p.GetsArgs {
		command = slices.Concat(command, image.Config.Cmd)
	}
	switch {
	case image.Architecture != runtime.GOARCH:
		return fmt.Errorf("%s is built for %q, and the node is %s", p.Name, image.Architecture, runtime.GOARCH)
	case !slices.ContainsFunc(command, func(word string) bool { return path.Base(word) == p.Runs }):
		return fmt.Errorf("%s is not a %s image: it would run %q", p.Name, p.Runs, command)
	}
	return nil
}
