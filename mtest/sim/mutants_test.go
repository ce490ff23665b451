package sim

var mutants = []mutant{
	// The creation of etcd.
	{"bootstrap record", createdOnce, "bootstrap", 2034, []edit{
		{"op/etcd/etcd.go", "case v.State.Bootstrap == nil:\n\t\ts.begin", "case v.State.Bootstrap == nil || !v.Built() && !slices.ContainsFunc(v.Nodes, s.hasData):\n\t\ts.begin"},
	}},
	{"bootstrap refuses known data", createdOnce, "bootstrap", 81, []edit{
		{"op/etcd/bootstrap.go", "if n.Report() != nil && len(n.Report().EtcdData) > 0 {", "if false {"},
	}},
	{"bootstrap checkNoData", createdOnce, "bootstrap", 342, []edit{
		{"op/etcd/bootstrap.go", "checkNoData(bootstrap.Volume, bootstrap.Members...),", ""},
	}},
	{"bootstrap StillWanted", obeys, "bootstrap", 234, []edit{
		{"op/etcd/bootstrap.go", "plan.StillWanted(s.View), ", ""},
	}},
	{"bootstrap waits for sealed founders", createdOnce, "bootstrap", 54, []edit{
		{"op/etcd/bootstrap.go", " || settled < needed", ""},
	}},
	{"sealed member.env", createdOnce, "bootstrap", 9, []edit{
		{"op/etcd/spec.go", "case s.founds(n) && !s.hasData(n):", "case s.State.Bootstrap != nil && len(s.State.Bootstrap.Members) > 0 && !s.invited(n):"},
	}},
	{"only the invited may join", createdOnce, "members", 23, []edit{
		{"op/etcd/etcd.go", "listed && !m.Started && !s.hasData(n)", "listed && m.ID != 0 && !s.hasData(n)"},
	}},
	{"lost quorum is reported", createdOnce, "members", 32, []edit{
		{"op/etcd/bootstrap.go", "if possible < quorum(voters) {", "if possible < 0 {"},
	}},
	{"doubtfulFile", sparesForeign, "bootstrap", 36, []edit{
		{"op/foundation/foundation.go", "doubt := doubtfulFile(v)", `doubt := ""`},
	}},
	{"roster before claim", converges, "bootstrap", 9, []edit{
		{"op/foundation/foundation.go", "if !n.Enrolled {", "if false {"},
	}},

	// The queues.
	{"a repair command is recorded before it runs", keepsQueues, "queues", 320, []edit{
		{"op/queue/repair.go", `r.moveStep("record-started", func(e *slipway.RepairEntry) { e.Stage = slipway.StageStarted }),`, ""},
	}},
	{"a reboot command gets time to take effect", keepsQueues, "queues", 275, []edit{
		{"op/queue/reboot_return.go", "if len(r.settings.RebootCommand) > 0 {", "if false {"},
	}},
	{"reboots take turns", keepsQueues, "queues", 10, []edit{
		{"op/queue/reboot_turns.go", "cmp.Or(stop, r.turn())", "stop"},
	}},
	{"an entry waits for the boot", keepsQueues, "queues", 15, []edit{
		{"op/queue/reboot_return.go", `e.BootID != "" && report.Host.BootID != e.BootID:`, `e.BootID != "":`},
	}},
	{"a control plane is withdrawn", keepsServing, "queues", 10, []edit{
		{"op/queue/reboot.go", "r.withdraw()\n", ""},
	}},
	{"one repair for each machine", keepsQueues, "queues", 125, []edit{
		{"op/queue/repair_turns.go", "case repeated && !e.UnderWay():", "case false:"},
	}},
	{"the cordon outlasts the drain", converges, "queues", 5, []edit{
		{"op/node/node.go", " || n.KeptCordoned", ""},
	}},
	{"uncordon only when Ready", keepsQueues, "queues", 30, []edit{
		{"op/node/node.go", " || !v.IsReady(n)", ""},
	}},

	// Restarts of etcd.
	{"etcd guard", keepsServing, "etcd", 11, []edit{
		{"op/etcd/etcd.go", "Guard: s.guard, ", ""},
	}},
	{"etcd guard waits for a spare member", keepsServing, "etcd", 29, []edit{
		{"op/etcd/guard.go", `guard.WaitsFor = fmt.Sprintf("enough members to keep etcd's quorum without %s", n.Name())`, ""},
	}},
	{"etcd guard spares a member without a folder", createdOnce, "small", 129, []edit{
		{"op/etcd/guard.go", "!have.Sick && !s.hasData(n):", "false:"},
	}},
	{"outage only with fewer than three", keepsServing, "etcd", 29, []edit{
		{"op/etcd/guard.go", "case s.tooSmall() && s.manages(n):", "case s.manages(n):"},
	}},
	{"stepAside looks afresh", keepsServing, "etcd", 83, []edit{
		{"op/etcd/guard.go", "if !spare(now, address) {", "if false {"},
	}},
	{"stepAside moves the leader", keepsServing, "etcd", 29, []edit{
		{"op/etcd/guard.go", "heir, needed := now.heir(address); needed {", "heir, needed := now.heir(address); needed && false {"},
	}},
	{"checkStillDown", keepsServing, "small", 12, []edit{
		{"op/etcd/guard.go", "guard.Steps = []plan.Step{checkStillDown(n.Address)}", ""},
	}},
	{"Quorum claim of etcd restarts", keepsServing, "etcd", 272, []edit{
		{"op/etcd/guard.go", "guard := rollout.Guard{Claims: []plan.Claim{plan.Quorum}}", "guard := rollout.Guard{}"},
	}},
	{"no new settings without a quorum", stopsAtFirst, "etcd", 713, []edit{
		{"op/etcd/etcd.go", `return "etcd's quorum"`, `return ""`},
	}},
	{"defragment stepAside", keepsServing, "etcd", 47, []edit{
		{"op/etcd/space.go", "{stepAside(m.Address, members.canPause), defragment(", "{defragment("},
	}},
	{"NOSPACE stepAside", keepsServing, "etcd", 128, []edit{
		{"op/etcd/space.go", "o.Steps = append(o.Steps, stepAside(m.Address, members.canPause))", ""},
	}},

	// Members of etcd.
	{"Quorum claim of member changes", keepsServing, "etcd", 101, []edit{
		{"op/etcd/membership.go", "Phase: slipway.PhaseEtcdMaintain, Claims: []plan.Claim{plan.Quorum},", "Phase: slipway.PhaseEtcdMaintain,"},
	}},
	{"canRemove", keepsServing, "members", 329, []edit{
		{"op/etcd/members.go", "return ms.Healthy && all > 0 && inSync >= quorum(all)", "return all+inSync > 0"},
	}},
	{"dismiss stepAside", keepsServing, "members", 68, []edit{
		{"op/etcd/membership.go", "plan.StillWanted(s.View), stepAside(m.Address, members.canRemove), ", "plan.StillWanted(s.View), "},
	}},
	{"dismiss StillWanted", obeys, "members", 14, []edit{
		{"op/etcd/membership.go", "plan.StillWanted(s.View), stepAside(", "stepAside("},
	}},
	{"live members leave last", keepsServing, "members", 41, []edit{
		{"op/etcd/membership.go", "(s.manages(n) || n.Resting) && (!m.InSync || m.Learner || !s.hasData(n)) {", "m.Learner && false {"},
	}},
	{"EtcdLag", keepsServing, "departure", 457, []edit{
		{"op/etcd/membership.go", "return rivers.EtcdLag(s.View)", `return ""`},
	}},
	{"rebuild checkNoData", createdOnce, "etcd", 794, []edit{
		{"op/etcd/membership.go", "checkNoData(volume(s.View), m.Address), ", ""},
	}},
	{"rebuild stepAside", keepsServing, "small", 93, []edit{
		{"op/etcd/membership.go", "m.Address), stepAside(m.Address, members.canRemove), ", "m.Address), "},
	}},
	{"invite sets old data aside", converges, "members", 68, []edit{
		{"op/etcd/membership.go", "return w.Nodes.Node(address).SetAsideEtcdData(ctx, volume)", "_ = volume; return nil"},
	}},
	{"promote only in sync", keepsServing, "members", 23, []edit{
		{"op/etcd/membership.go", "!now.InSync || now.ID != m.ID {", "now.ID != m.ID {"},
	}},
	{"delete data StillWanted", obeys, "departure", 1753, []edit{
		{"op/etcd/membership.go", "plan.StillWanted(s.View), checkNotMember(address), ", "checkNotMember(address), "},
	}},
	{"checkKeptElsewhere", createdOnce, "small", 8904, []edit{
		{"op/etcd/guard.go", `return plan.Stalef("no member of etcd is known to have its data folder")`, "return nil"},
	}},
	{"etcd.Holds and checkNotMember", createdOnce, "members", 194, []edit{
		{"op/etcd/etcd.go", "case !n.Member.ControlPlane || v.State.Bootstrap == nil:", "case true:"},
		{"op/etcd/guard.go", "listed || !now.Healthy {", "listed && false {"},
	}},
	{"a departing member lingers", converges, "members", 2273, []edit{
		{"op/etcd/etcd.go", "return rollout.Lingering", "return rollout.Absent"},
	}},

	// API servers.
	{"API guard", keepsServing, "api", 49, []edit{
		{"op/controlplane/apiserver.go", "Klog: true, Guard: Guard(v),", "Klog: true,"},
	}},
	{"etcd-rivers guard", keepsServing, "api", 283, []edit{
		{"op/rivers/rivers.go", " Guard: apiGuard,", ""},
	}},
	{"API guard waits for another", keepsServing, "api", 22, []edit{
		{"op/controlplane/apiserver.go", `guard.WaitsFor = "another healthy kube-apiserver"`, ""},
	}},
	{"checkAPIServer of the other", keepsServing, "api", 1822, []edit{
		{"op/controlplane/apiserver.go", "guard.Steps = []plan.Step{checkAPIServer(other, true)}", ""},
	}},
	{"checkAPIServer of itself", keepsServing, "api", 3271, []edit{
		{"op/controlplane/apiserver.go", "guard.Steps = []plan.Step{checkAPIServer(n, false)}", ""},
	}},
	{"Quorum claim of API restarts", keepsServing, "api", 1183, []edit{
		{"op/controlplane/apiserver.go", "guard := rollout.Guard{Claims: []plan.Claim{plan.Quorum}}", "guard := rollout.Guard{}"},
	}},
	{"APILag", keepsServing, "departure", 457, []edit{
		{"op/controlplane/apiserver.go", ` || rivers.APILag(v) != ""`, ` || rivers.APILag(v) == "never"`},
	}},

	// Rollouts.
	{"halt after a failure", stopsAtFirst, "rollout", 172, []edit{
		{"op/rollout/rollout.go", "case r.halt != nil:\n", "case false:\n"},
	}},
	{"failure is recorded", stopsAtFirst, "rollout", 1, []edit{
		{"op/rollout/steps.go", "return errors.Join(err, w.Store.Record(ctx, state.PutAttempt(failed)))", "return err"},
	}},
	{"halt outlives the service", stopsAtFirst, "etcd", 182, []edit{
		{"op/rollout/rollout.go", " && (!r.halts(s.attempt) || s.settled())", ""},
	}},
	{"rollback", stopsAtFirst, "rollout", 19, []edit{
		{"op/rollout/operations.go", "rollBack := s.untried() && !expired && (r.halt != nil || s.placement == Lingering || r.stranded(s))", "rollBack := false"},
	}},
	{"health must last", stopsAtFirst, "rollout", 19, []edit{
		{"op/rollout/steps.go", "Hold: healthHold, ", ""},
	}},
	{"kubelet must reach the API", stopsAtFirst, "rollout", 109, []edit{
		{"op/rollout/operations.go", ", ask(r.Verify, s.Node))", ")"},
	}},
	{"nodes take turns", stopsAtFirst, "rollout", 1, []edit{
		{"op/rollout/rollout.go", "case alone || taken >= t.window:", "case false:"},
	}},
	{"one control plane at a time", stopsAtFirst, "rollout", 19, []edit{
		{"op/rollout/rollout.go", "t.window = 1", "t.window, alone = 9, false"},
	}},
	{"batches start with one", stopsAtFirst, "rollout", 289, []edit{
		{"op/rollout/rollout.go", "min(max(moved, 1), r.MaxConcurrentUpdates)", "max(moved, r.MaxConcurrentUpdates)"},
	}},
	{"lost nodes keep their turn", stopsAtFirst, "rollout", 388, []edit{
		{"op/rollout/rollout.go", "lost = append(lost, n)", ""},
	}},
	{"newcomers avoid a failed generation", stopsAtFirst, "rollout", 496, []edit{
		{"op/rollout/rollout.go", "return service.Generation{Number: r.halt.Fallback}", "return wanted"},
	}},
	{"update StillWanted", obeys, "rollout", 109, []edit{
		{"op/rollout/operations.go", "plan.StillWanted(r.View), beginAttempt(", "beginAttempt("},
	}},
	{"remove StillWanted", obeys, "departure", 43, []edit{
		{"op/rollout/operations.go", "o.Steps = []plan.Step{plan.StillWanted(r.View)}", ""},
	}},
	{"only a process seen running is restarted", keepsServing, "api", 4081, []edit{
		{"op/rollout/operations.go", "if restart {\n\t\to.Steps = slices.Concat(r.guard(s).Protect(&o), []plan.Step{r.ensure(s, t, s.running())", "if restart {\n\t\to.Steps = slices.Concat(r.guard(s).Protect(&o), []plan.Step{r.ensure(s, t, true)"},
	}},
	{"checkStarted", stopsAtFirst, "api", 11191, []edit{
		{"op/rollout/operations.go", "trial = append(trial, checkStarted(s.Address, r.Name))", ""},
	}},
	{"etcd is not confirmed without a quorum", stopsAtFirst, "small", 39, []edit{
		{"op/rollout/operations.go", "if r.ReadyTogether && !resumed {", "if r.ReadyTogether {\n\t\tclosing = []plan.Step{confirm(s.Address, s.want)}"},
	}},

	// Nodes that leave.
	{"leave StillWanted before the drain", obeys, "departure", 97, []edit{
		{"op/node/leave.go", "o.Steps = []plan.Step{plan.StillWanted(v)}", ""},
	}},
	{"leave StillWanted after the drain", obeys, "departure", 61, []edit{
		{"op/node/leave.go", "object.Unschedulable), plan.StillWanted(v))", "object.Unschedulable))"},
	}},
	{"drain before the wipe", obeys, "departure", 7, []edit{
		{"op/node/leave.go", "return w.Kube.Drain(ctx, policy)", "return nil"},
	}},
	{"stranger StillWanted", obeys, "departure", 1456, []edit{
		{"op/node/node.go", "plan.StillWanted(v), ", ""},
	}},

	// The scheduler, and the user's switches.
	{"claims exclude", keepsServing, "etcd", 92, []edit{
		{"op/plan/scheduler.go", "return s.held[c.Name] >= max(c.Limit, 1)", "return false"},
	}},
	{"pause", obeys, "drift", 24, []edit{
		{"op/decide.go", "if v.State.Paused {", "if false {"},
	}},
	{"Unmanaged cluster", obeys, "drift", 6, []edit{
		{"op/decide.go", "p.Operations = nil", ""},
	}},
	{"Unmanaged node or component", obeys, "drift", 168, []edit{
		{"op/rollout/rollout.go", "case r.management(n) == slipway.Unmanaged && !n.Resting:", "case false:"},
	}},
	{"a dead node is reported", notHeldUp, "drift", 6, []edit{
		{"op/foundation/foundation.go", "p.Add(connect(n))", ""},
	}},

	// These checks live in the store, the agent and the etcd client, which are modelled. Their mutants show
	// that the promises depend on them. Those packages' own tests cover the real code.
	{"model: store fence", fenced, "rollout", 19, []edit{
		{"mtest/sim/store.go", "if c.w.leader != c {", "if false {"},
	}},
	{"model: node fence", fenced, "rollout", 406, []edit{
		{"mtest/sim/controller.go", "case c.token.Before(h.token):", "case false:"},
	}},
	{"model: learner first", keepsServing, "members", 41, []edit{
		{"mtest/sim/etcd_client.go", "host: h, learner: true}", "host: h}"},
	}},
}
