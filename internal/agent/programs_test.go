package agent

import (
	"crypto/rand"
	"os"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestABadPushLeavesNoProgram(t *testing.T) {
	n := newTestNode(t)
	c, right := n.claimed(), described("x", []byte("right"))
	testkit.WantError(t, sendAs(t, c, right, []byte("wrong")), "has the digest")
	testkit.WantError(t, sendAs(t, c, right, []byte("ri")), "is damaged")
	// More than a stream's window even when packed, so the refusal has to interrupt the sender.
	noise := make([]byte, 20<<20)
	_, _ = rand.Read(noise)
	testkit.WantError(t, sendAs(t, c, described("../x", noise), noise), "is not a name")
	if left, _ := n.list(pushedDir); len(left) > 0 {
		t.Error(left)
	}
}

func TestADamagedProgramIsPushedAgain(t *testing.T) {
	n, c, spec := installed(t)
	tool := spec.Programs[1]
	n.put(tool.Path(), "damaged")
	if status := probed(t, c, "web"); len(status.Drift) != 1 || len(c.Report().Programs) != 0 {
		t.Errorf("%+v", c.Report())
	}
	push(t, c, "tool", []byte("a tool"))
	testkit.Must(t, c.Ensure(t.Context(), agentapi.Ensure{Spec: spec}))
	if !slices.Equal(c.Report().Programs, []string{tool.Path()}) || !c.Report().Services["web"].RestartPending {
		t.Errorf("%+v", c.Report())
	}
}

func TestANewAgentTrustsTheSeal(t *testing.T) {
	n := newTestNode(t)
	p := push(t, n.claimed(), "tool", []byte("a tool"))
	n.put(p.Path(), "what only reading would reveal")
	info, err := os.Stat(n.at(p.Path()))
	testkit.Must(t, err)
	n.reseal(p, stampedDigest{p.Digest, stampOf(info)})
	if len(n.connect(leader(1)).Report().Programs) != 1 {
		t.Error("the program was read again")
	}
}

func TestAProgramCountsOnlyOnceItsFoldersAreSynced(t *testing.T) {
	n := newTestNode(t)
	c, p := n.claimed(), service.Program{Name: "tool", Digest: service.Digest([]byte("a tool"))}
	n.programsUnsyncable.Store(true)
	testkit.WantError(t, sendAs(t, c, described(p.Name, []byte("a tool")), []byte("a tool")), "input/output error")
	if n.exists(p.Path()) {
		t.Error("the file stayed")
	}

	// This is what an agent leaves that dies after the rename.
	n.put(p.Path(), "a tool")
	testkit.Must(t, os.Chmod(n.at(p.Path()), 0o755))
	if n.intact(p) {
		t.Error("it counts without a sync")
	}
	if n.programsUnsyncable.Store(false); !n.intact(p) {
		t.Error("it does not count after a sync")
	}
}

func TestConfirmCollectsOldPrograms(t *testing.T) {
	n := newTestNode(t)
	c := n.claimed()
	var programs []service.Program
	for _, version := range []string{"oldest", "previous", "current", "just pushed"} {
		programs = append(programs, push(t, c, "tool", []byte(version)))
	}
	n.put(agentDir+"/old", "")
	n.put(agentDir+"/running", "")
	testkit.Must(t, n.link("/proc/77/exe", agentDir+"/running"))
	age := func(path string) { testkit.Must(t, os.Chtimes(n.at(path), time.Time{}, time.Now().Add(-2*spareAge))) }
	var spec service.Spec
	for _, p := range programs[:3] {
		spec = service.Spec{Name: "web", Programs: []service.Program{p}}
		testkit.Must(t, c.Ensure(t.Context(), agentapi.Ensure{Spec: spec}))
		age(path.Dir(p.Path()))
	}
	age(agentDir + "/old")
	age(agentDir + "/running")
	testkit.Must(t, c.Confirm(t.Context(), "web", spec.Hashes().Restart))
	agents, _ := n.list(agentDir)
	if got := c.Report().Programs; len(got) != 3 || slices.Contains(got, programs[0].Path()) || !slices.Equal(agents, []string{"running"}) {
		t.Errorf("kept %v and the agents %v", got, agents)
	}
}
