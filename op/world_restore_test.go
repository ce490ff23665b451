package op_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// askRestore handles "restore on NAME [with the retired key KEY | from its own data | with old tokens]" and "restore given up", as the command would.
func (w *world) askRestore(event string) error {
	if event == "given up" {
		return w.Swap(context.Background(), w.state.DropRestore())
	}
	event, recovery := strings.CutSuffix(event, " from its own data")
	var signers string
	if rest, found := strings.CutSuffix(event, " with old tokens"); found {
		event, signers = rest, "a dropped key"
	}
	name, key, _ := strings.Cut(strings.TrimPrefix(event, "on "), " with the retired key ")
	for _, h := range w.hosts {
		if h.name == name {
			w.etcd.lastID++
			h.claimed, h.marks.Staged = true, w.now.UnixMicro()
			return w.Swap(context.Background(), w.state.AskRestore(state.Restore{
				Revision: h.marks.Staged, Source: "a backup", Seed: h.address, MemberID: w.etcd.lastID, EncryptionKeys: strings.Fields(key),
				NeedsLostQuorum: recovery, DroppedTokenSigners: signers,
			}))
		}
	}
	return fmt.Errorf("no such event: restore %s", event)
}

func (h *host) Restore(_ context.Context, request agentapi.Restore) error {
	return h.change(func() error {
		switch {
		case h.readOnly:
			return errors.New("read-only file system")
		case request.Action == agentapi.MarkRefreshed:
			h.marks.Refreshed = request.Revision
			return nil
		case h.units[service.Etcd] != nil:
			return errors.New("etcd is installed")
		case h.etcdData != 0:
			h.kept++
		}
		h.etcdData, h.marks.Cleared, h.marks.Staged = 0, request.Revision, 0
		if request.Action == agentapi.PlaceNewData {
			h.etcdData = h.world.state.Restored.MemberID
			h.world.etcd.members = []slipway.EtcdMember{{ID: h.etcdData, Address: h.address, Started: true}}
		}
		return nil
	})
}

func (w *world) ReviveEncryptionKeys(ctx context.Context, names []string) error {
	return w.setSecrets(ctx, map[service.Secret]string{service.EncryptionConfig: strings.Join(names, ","), service.PreviousEncryptionConfig: string(service.EncryptionConfig)})
}
