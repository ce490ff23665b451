package agent

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

// etcdData fails on a folder that it cannot read, since data that is not listed counts as gone.
func (m *machine) etcdData() ([]string, error) {
	volumes, err := m.list(service.VolumeRoot)
	if err != nil {
		return nil, err
	}
	var withData []string
	for _, volume := range volumes {
		if strings.HasPrefix(volume, ".") {
			continue
		}
		logs, err := m.list(path.Join(service.VolumeRoot, volume, "member/wal"))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(logs, func(name string) bool { return strings.HasSuffix(name, ".wal") }) {
			withData = append(withData, volume)
		}
	}
	return withData, nil
}

func (a *agent) setAside(ctx context.Context, volume string) error {
	return a.withIdleVolume(ctx, volume, a.moveAside)
}

// deleteData sets the data aside first, so that a deletion that is cut off leaves nothing that looks like a member.
func (a *agent) deleteData(ctx context.Context, volume string) error {
	return a.withIdleVolume(ctx, volume, func(data, aside string) error {
		if err := a.moveAside(data, aside); err != nil {
			return err
		}
		return a.wipe(aside)
	})
}

// withIdleVolume runs a change on a data folder that no etcd is using, given that folder and where it is set aside.
func (a *agent) withIdleVolume(ctx context.Context, volume string, change func(data, aside string) error) error {
	if err := unitfile.CheckName("volume", volume); err != nil {
		return err
	}
	data, aside := path.Join(service.VolumeRoot, volume), path.Join(service.VolumeRoot, "."+volume+".set-aside")
	return a.withService(ctx, service.Etcd, func() error {
		return a.fence.change(ctx, func() error {
			if a.exists(recordPath(service.Etcd)) {
				return fmt.Errorf("%s stays where it is while %s is installed", data, service.Etcd.Unit())
			}
			if a.isRootOfItsOwn(data) {
				return change(path.Join(data, "member"), path.Join(data, ".member.set-aside"))
			}
			return change(data, aside)
		})
	})
}

func (m *machine) moveAside(data, aside string) error {
	// A repeated call must not replace the data with nothing.
	if names, err := m.list(data); err != nil || len(names) == 0 {
		return err
	}
	if err := m.wipe(aside); err != nil {
		return err
	}
	if err := os.Rename(m.at(data), m.at(aside)); err != nil {
		return err
	}
	return atomicfile.SyncDir(m.at(path.Dir(aside)))
}

// handOver gives an account what is in a data folder that someone restored as root.
func (m *machine) handOver(dir string, account owner) error {
	root, err := os.OpenRoot(m.at(dir))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		// The folder itself changes hands afterwards, so that a walk that was cut off is repeated.
		if err != nil || name == "." {
			return err
		}
		return root.Lchown(filepath.FromSlash(name), account.UID, account.GID)
	})
}
