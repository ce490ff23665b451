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
	if err := unitfile.CheckName("volume", volume); err != nil {
		return err
	}
	data, aside := path.Join(service.VolumeRoot, volume), path.Join(service.VolumeRoot, "."+volume+".set-aside")
	return a.withService(ctx, service.Etcd, func() error {
		return a.fence.change(ctx, func() error {
			if a.exists(recordPath(service.Etcd)) {
				return fmt.Errorf("%s stays where it is while %s is installed", data, service.Etcd.Unit())
			}
			// A repeated call must not replace the data with nothing.
			if names, err := a.list(data); err != nil || !slices.Contains(names, "member") {
				return err
			}
			if a.isRootOfItsOwn(data) {
				data, aside = path.Join(data, "member"), path.Join(data, ".member.set-aside")
			}
			if err := a.wipe(aside); err != nil {
				return err
			}
			if err := os.Rename(a.at(data), a.at(aside)); err != nil {
				return err
			}
			return atomicfile.SyncDir(a.at(path.Dir(aside)))
		})
	})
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
