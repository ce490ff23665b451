package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/slipway-k8s/slipway/internal/lab/image"
)

// hostImage is what one host is installed from.
type hostImage struct {
	image.System
	Path string `json:"path"`
}

// chooseImages gives each host the system that the options ask for. The paths are left to ensureImages.
func (l *Lab) chooseImages(o Options) error {
	l.images = map[string]hostImage{}
	for _, h := range l.Hosts {
		l.images[h.Name] = hostImage{System: image.System{
			Debian12: slices.Contains(o.Debian12, h.Name), Containerd: slices.Contains(o.OwnContainerd, h.Name),
		}}
	}
	return errors.Join(l.checkHosts("debian12", o.Debian12), l.checkHosts("own-containerd", o.OwnContainerd))
}

func (l *Lab) checkHosts(flag string, names []string) error {
	for _, name := range names {
		if _, err := l.Host(name); err != nil {
			return fmt.Errorf("--%s: %w", flag, err)
		}
	}
	return nil
}

func (l *Lab) ensureImages(ctx context.Context, progress io.Writer) (err error) {
	for _, h := range l.Hosts {
		chosen := l.images[h.Name]
		if chosen.Path, err = image.Ensure(ctx, l.imagesDir(), chosen.System, progress); err != nil {
			return err
		}
		l.images[h.Name] = chosen
	}
	return nil
}
