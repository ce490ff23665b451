package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// previousStoreCopy is the last copy of the epoch before, since the store that took over may have come from an old backup.
const previousStoreCopy = agentapi.StoreCopyFile + ".previous"

// storeCopyLabel is the zero Label for a copy that is damaged or cannot be read.
func (m *machine) storeCopyLabel() storefile.Label {
	file, err := os.Open(m.at(agentapi.StoreCopyFile))
	if err != nil {
		return storefile.Label{}
	}
	defer func() { _ = file.Close() }()
	label, _ := storefile.CheckSealed(file)
	return label
}

// storeCopyWatch spares a look the reading of a copy that has not changed.
type storeCopyWatch struct {
	digest string
	label  *storefile.Label
}

func (w *storeCopyWatch) look(m *machine) *storefile.Label {
	digest, _, err := m.digests.digest(m.at(agentapi.StoreCopyFile))
	if isAbsent(err) {
		return nil
	}
	if err != nil || digest != w.digest {
		w.digest, w.label = digest, new(m.storeCopyLabel())
	}
	return w.label
}

// keepStoreCopy holds no lock while it waits for the network.
func (a *agent) keepStoreCopy(ctx context.Context, size int64, body net.Conn) error {
	var file *atomicfile.File
	err := a.changeShared(ctx, func() (err error) {
		a.discardPartials(agentapi.StoreCopyFile, staleAge)
		file, err = atomicfile.Create(a.at(agentapi.StoreCopyFile), 0o600)
		return err
	})
	if err != nil {
		return err
	}
	defer file.Discard()
	label, err := storefile.CheckSealed(io.TeeReader(io.LimitReader(impatientReader{body}, size), file))
	if err == nil {
		err = file.Sync()
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("receive the copy of the store: %w; free some space for %s", err, service.StateRoot)
	} else if err != nil {
		return fmt.Errorf("receive the copy of the store: %w", err)
	}
	if label.ClusterID != a.fence.caller.ClusterID {
		return errors.New("the copy of the store is of another cluster")
	}
	return a.changeShared(ctx, func() error {
		kept := a.storeCopyLabel()
		if kept.ClusterID == label.ClusterID && label.Before(kept) {
			return fmt.Errorf("the node holds a later copy of the store (epoch %d, revision %d) than this one (epoch %d, revision %d), so this store has gone back in time: "+
				"get that copy with `ckecli store recover`, or delete %s on the node", kept.Epoch, kept.Revision, label.Epoch, label.Revision, agentapi.StoreCopyFile)
		}
		if kept.ClusterID == label.ClusterID && kept.Epoch < label.Epoch {
			if err := a.delete(previousStoreCopy); err != nil {
				return err
			}
			if err := os.Link(a.at(agentapi.StoreCopyFile), a.at(previousStoreCopy)); err != nil {
				return err
			}
		}
		return file.Commit()
	})
}

func (a *agent) dropStoreCopy(ctx context.Context) error {
	return a.changeShared(ctx, func() error {
		if err := a.delete(previousStoreCopy); err != nil {
			return err
		}
		return a.delete(agentapi.StoreCopyFile)
	})
}
