package agent

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
)

const footprintFile = service.StateRoot + "/footprint.json"

// footprint is what services leave behind when they are removed, for Reset to find.
type footprint struct {
	Kubelet bool `json:"kubelet,omitempty"`
	Runtime bool `json:"runtime,omitempty"`
	// InheritedImages means that containerd's folder held data before Slipway ran a runtime.
	InheritedImages bool `json:"inherited_images,omitempty"`
	// Dirs lists the folders that Slipway made, sorted.
	Dirs []string `json:"dirs,omitempty"`
}

func (m *machine) footprint() (f footprint) {
	_ = json.Unmarshal([]byte(m.read(footprintFile)), &f) // Without it, Reset errs towards leaving things.
	return f
}

// extendFootprint notes what installing r is about to leave. The caller holds sharedLock.
func (m *machine) extendFootprint(r *record) error {
	f := m.footprint()
	f.Kubelet = f.Kubelet || r.Name == service.Kubelet
	if r.RunsPods && !f.Runtime {
		f.Runtime, f.InheritedImages = true, m.exists(containerdRoot+"/io.containerd.metadata.v1.bolt")
	}
	dirs := slices.Concat(r.Dirs, r.BindSources)
	for _, file := range r.paths() {
		dirs = append(dirs, path.Dir(file))
	}
	for file := range r.Copies {
		dirs = append(dirs, path.Dir(file))
	}
	for _, dir := range dirs {
		f.Dirs = append(f.Dirs, m.missingDirs(dir)...)
	}
	slices.Sort(f.Dirs)
	f.Dirs = slices.Compact(f.Dirs)
	return m.writeJSON(footprintFile, f)
}

func (a *agent) reset(ctx context.Context) error {
	return a.locked(ctx, nodeLock, exclusive, func() error {
		var c *claim
		if err := a.fence.guard(ctx, shared, func(found *claim) error { c = found; return nil }); err != nil || c == nil {
			return err
		}
		records, err := a.records()
		if err != nil {
			return err
		}
		if err := a.stopForGood(ctx, records...); err != nil {
			return err
		}
		f := a.footprint()
		if f.Kubelet && c.Runtime == agentapi.RuntimeHost {
			if err := a.fence.change(ctx, func() error { a.endHostPods(ctx, c.CRISocket); return nil }); err != nil {
				return err
			}
		}
		if f.Kubelet || f.Runtime {
			if err := a.endPods(ctx); err != nil {
				return err
			}
		}
		if err := a.uninstall(ctx, records...); err != nil {
			return err
		}
		if err := a.wipeData(ctx, f); err != nil {
			return err
		}
		return a.fence.release(ctx)
	})
}

func (a *agent) wipeData(ctx context.Context, f footprint) error {
	var dirs []string
	if f.Kubelet {
		dirs = append(dirs, kubeletRoot, "/var/log/pods", "/var/log/containers")
	}
	if a.ownsContainerd() {
		dirs = append(dirs, containerdState)
		if !f.InheritedImages {
			dirs = append(dirs, containerdRoot)
		}
	}
	// Each volume is wiped by itself, since it may be a disk of its own.
	volumes, err := a.list(service.VolumeRoot)
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		dirs = append(dirs, path.Join(service.VolumeRoot, volume))
	}
	for _, dir := range append(dirs, service.RunRoot, service.ProgramRoot) {
		if err := a.fence.change(ctx, func() error { return a.wipe(dir) }); err != nil {
			return err
		}
	}
	return a.fence.change(ctx, func() error {
		// Other folders may have come to hold a user's files.
		for _, dir := range slices.Backward(f.Dirs) {
			a.deleteIfEmpty(dir)
		}
		return errors.Join(
			a.wipe(service.VolumeRoot, volumes...),
			a.wipe(service.StateRoot, path.Base(service.VolumeRoot), path.Base(agentapi.ClusterIDFile), path.Base(claimFile)),
		)
	})
}
