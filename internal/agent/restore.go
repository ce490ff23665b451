package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/etcdfolder"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

const (
	restoreFile = service.StateRoot + "/restore.json"
	keptTag     = "before-"
	stagedTag   = "staged-"
)

// restoreRecord is what a node remembers of restores.
type restoreRecord struct {
	agentapi.RestoreMarks
	StagedDir string `json:"staged_dir,omitempty"`
}

func (m *machine) restoreRecord() (r restoreRecord) {
	_ = json.Unmarshal([]byte(m.read(restoreFile)), &r) // Without it, the node has been through none.
	if r.StagedDir == "" || !m.exists(r.StagedDir) {
		r.Staged, r.StagedDir = 0, ""
	}
	return r
}

// besideVolume begins the paths of a volume's staged and kept folders. They are on its disk, so that a rename moves data.
func (m *machine) besideVolume(volume string) string {
	if data := path.Join(service.VolumeRoot, volume); m.isRootOfItsOwn(data) {
		return data + "/."
	}
	return service.VolumeRoot + "/." + volume + "."
}

// etcdFolders describes the folder in use, if it has data, and then those that were kept, oldest first.
func (m *machine) etcdFolders(volume string) (folders []agentapi.EtcdFolder, err error) {
	if err := unitfile.CheckName("volume", volume); err != nil {
		return nil, err
	}
	if data := path.Join(service.VolumeRoot, volume); m.exists(path.Join(data, etcdfolder.LogDir)) {
		folders = append(folders, agentapi.EtcdFolder{Path: data})
	}
	dir, prefix := path.Split(m.besideVolume(volume) + keptTag)
	names, err := m.list(dir)
	for _, name := range names {
		if kept, found := strings.CutPrefix(name, prefix); found {
			folders = append(folders, agentapi.EtcdFolder{Path: dir + name, Kept: kept})
		}
	}
	for i := range folders {
		f := &folders[i]
		var unread error
		if f.Summary, unread = etcdfolder.Summarize(m.at(f.Path)); unread != nil {
			f.Problem = unread.Error()
		}
	}
	return folders, err
}

// sendEtcdFolder follows its answer with an archive of one of etcdFolders.
func (a *agent) sendEtcdFolder(stream net.Conn, request agentwire.Request) {
	dir := path.Join(service.VolumeRoot, request.Volume)
	if request.Kept != "" {
		dir = a.besideVolume(request.Volume) + keptTag + request.Kept
	}
	c, err := a.fence.check()
	if err == nil && c == nil {
		err = errUnclaimed
	}
	err = errors.Join(err, unitfile.CheckName("volume", request.Volume), unitfile.CheckName("kept folder", keptTag+request.Kept))
	if agentwire.Write(stream, agentwire.Answer{Error: agentwire.NewError(err)}) == nil && err == nil {
		_ = etcdfolder.Pack(a.at(dir), stream) // The reader learns of a failure.
	}
}

// stageEtcdFolder takes in a new data folder, in place of any that was staged before. It holds no lock while it waits for the network.
func (a *agent) stageEtcdFolder(ctx context.Context, request agentapi.Restore, size int64, body net.Conn) error {
	if err := unitfile.CheckName("volume", request.Volume); err != nil {
		return err
	}
	dir := a.besideVolume(request.Volume) + stagedTag + strconv.FormatInt(request.Revision, 10)
	if err := a.changeShared(ctx, func() error { return a.discardStaged(request.Volume) }); err != nil {
		return err
	}
	if err := etcdfolder.Unpack(io.LimitReader(impatientReader{body}, size), a.at(dir)); err != nil {
		return errors.Join(fmt.Errorf("store the new data in %s: %w", dir, err), a.wipe(dir))
	}
	return a.markRestore(ctx, func(r *restoreRecord) error {
		r.Staged, r.StagedDir = request.Revision, dir
		return nil
	})
}

func (m *machine) discardStaged(volume string) error {
	dir, prefix := path.Split(m.besideVolume(volume) + stagedTag)
	names, err := m.list(dir)
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			err = errors.Join(err, m.wipe(dir+name))
		}
	}
	return err
}

func (a *agent) markRestore(ctx context.Context, change func(*restoreRecord) error) error {
	return a.changeShared(ctx, func() error {
		r := a.restoreRecord()
		if err := change(&r); err != nil {
			return err
		}
		return a.writeJSON(restoreFile, r)
	})
}

func (a *agent) restore(ctx context.Context, request agentapi.Restore) error {
	if err := unitfile.CheckName("volume", request.Volume); err != nil {
		return err
	}
	switch request.Action {
	case agentapi.KeepOldData, agentapi.PlaceNewData:
		return a.withService(ctx, service.Etcd, func() error {
			return a.fence.change(ctx, func() error {
				return a.locked(ctx, sharedLock, exclusive, func() error { return a.replaceEtcdData(request) })
			})
		})
	case agentapi.DiscardNewData:
		return a.changeShared(ctx, func() error {
			if a.restoreRecord().Staged != request.Revision {
				return nil
			}
			return a.discardStaged(request.Volume)
		})
	case agentapi.MarkRefreshed:
		return a.markRestore(ctx, func(r *restoreRecord) error {
			r.Refreshed = max(r.Refreshed, request.Revision)
			return nil
		})
	}
	return fmt.Errorf("unknown action %q", request.Action)
}

// replaceEtcdData may be cut off anywhere. The staged folder stays, empty, until the mark is set, so that new data never passes for old.
func (m *machine) replaceEtcdData(request agentapi.Restore) error {
	r, data := m.restoreRecord(), path.Join(service.VolumeRoot, request.Volume)
	places := request.Action == agentapi.PlaceNewData
	switch {
	case r.Cleared >= request.Revision:
		return nil
	case m.exists(recordPath(service.Etcd)):
		return fmt.Errorf("%s stays where it is while %s is installed", data, service.Etcd.Unit())
	case places && r.Staged != request.Revision:
		return errors.New("the new data is no longer here")
	}
	if placed := places && !m.exists(path.Join(r.StagedDir, "member")); !placed {
		kept := m.besideVolume(request.Volume) + keptTag + time.UnixMicro(request.Revision).UTC().Format("20060102-150405")
		if err := m.moveMember(data, kept); err != nil {
			return err
		}
	}
	if places {
		if err := m.moveMember(r.StagedDir, data); err != nil {
			return err
		}
	}
	r.Cleared = request.Revision
	if err := m.writeJSON(restoreFile, r); err != nil || r.Staged > request.Revision {
		return err
	}
	return m.discardStaged(request.Volume)
}

// moveMember moves etcd's files, if there are any, to a data folder that has none. That folder becomes root's, so that
// installing etcd hands all of it over.
func (m *machine) moveMember(from, to string) error {
	if !m.exists(path.Join(from, "member")) {
		return nil
	}
	if err := errors.Join(m.makeDir(to, 0o700, owner{}), os.Chown(m.at(to), os.Geteuid(), os.Getegid())); err != nil {
		return err
	}
	if err := os.Rename(m.at(from, "member"), m.at(to, "member")); err != nil {
		return err
	}
	return errors.Join(atomicfile.SyncDir(m.at(to)), atomicfile.SyncDir(m.at(from)))
}
