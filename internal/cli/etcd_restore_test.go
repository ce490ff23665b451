package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// importedRestorer has a store of epoch 9, from revision 100 of epoch 2, and one control plane that serves.
func importedRestorer(out io.Writer, kept *storefile.Label) *restorer {
	cp1 := slipway.Node{Address: "127.0.0.11", Hostname: "cp1", ControlPlane: true}
	return &restorer{
		session:  &session{app: &app{console: newConsole(out), stdin: strings.NewReader("")}},
		identity: store.Identity{ClusterID: "aa", Epoch: 9, Origin: store.Origin{Epoch: 2, Revision: 100}},
		st:       &state.State{Paused: true, Cluster: &slipway.Cluster{Nodes: []slipway.Node{cp1}}},
		hosts:    etcdHosts{{Node: cp1, report: &agentapi.Report{StoreCopy: kept, Services: map[service.Name]service.Status{service.Etcd: {Healthy: true}}}}},
	}
}

func TestRestoreSparesALaterCopyOfTheStore(t *testing.T) {
	const asks, refuses = "add --yes", "cp1 keeps a later store"
	label := func(clusterID string, epoch, vital int64) *storefile.Label {
		return &storefile.Label{ClusterID: clusterID, Epoch: epoch, Revision: 500, Mark: storefile.Mark{Written: 500, Vital: vital}}
	}
	for name, c := range map[string]struct {
		kept       *storefile.Label
		allowOlder bool
		want       string
	}{
		"a wiped node":             {nil, false, asks},
		"keys changed since":       {label("aa", 2, 101), false, refuses},
		"the same, and allowed":    {label("aa", 2, 101), true, asks},
		"the store moved since":    {label("aa", 3, 1), false, refuses},
		"nothing vital since":      {label("aa", 2, 100), false, asks},
		"from before the origin":   {label("aa", 1, 400), false, asks},
		"a copy of the same store": {label("aa", 9, 400), false, asks},
		"another cluster's":        {label("bb", 3, 400), false, asks},
	} {
		t.Run(name, func(t *testing.T) {
			r := importedRestorer(io.Discard, c.kept)
			r.allowOlder = c.allowOlder
			testkit.WantError(t, r.begin(t.Context(), restoreSource{}, ""), c.want)
		})
	}
}

func TestADrillLeavesTheRealControlPlanesAlone(t *testing.T) {
	var out strings.Builder
	r := importedRestorer(&out, nil)
	drill := slipway.Node{Address: "127.0.0.12", Hostname: "drill", ControlPlane: true}
	r.st.Cluster = &slipway.Cluster{Nodes: []slipway.Node{drill}, Backup: &slipway.Backup{Folder: "/backups"}}
	r.hosts = append(r.hosts, etcdHost{Node: drill, report: &agentapi.Report{}})
	testkit.WantError(t, r.begin(t.Context(), restoreSource{}, ""), "cp1 is not in the cluster file")

	r.hosts[0].report.Services = nil
	testkit.WantError(t, r.begin(t.Context(), restoreSource{}, ""), "add --yes")
	for _, want := range []string{"stops on cp1 (127.0.0.11), drill (127.0.0.12)", "backups then go to /backups"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the question lacks %q:\n%s", want, &out)
		}
	}
}

func TestRecordingARestoreEndsThePause(t *testing.T) {
	ctx, r := t.Context(), importedRestorer(io.Discard, nil)
	var err error
	r.store, err = store.Open(ctx, config.Config{StateDir: t.TempDir(), Prefix: config.DefaultPrefix})
	testkit.Must(t, err)
	defer func() { testkit.Must(t, r.store.Close()) }()
	testkit.Must(t, r.store.SetPaused(ctx, true))
	testkit.Must(t, r.record(ctx, state.Restore{Revision: 1}))
	st, err := r.store.ReadState(ctx)
	testkit.Must(t, err)
	if st.Paused || st.Restore == nil {
		t.Errorf("paused is %t, and the restore %+v", st.Paused, st.Restore)
	}
}
