package sim

import (
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/service"
)

var (
	// operations must each have run.
	operations = []string{
		"pki-create", "generation-record", "roster-update", "node-claim", "program-fetch", "program-send",
		"etcd-bootstrap", "etcd-add-member", "etcd-promote-member", "etcd-remove-member", "etcd-destroy-member", "etcd-defragment", "etcd-recover-space",
		"resource-apply", "update-node", "node-register", "remove-node", "upgrade-begin", "upgrade-finish",
		"reboot-set-running", "reboot-drain-start", "reboot-drain", "reboot-reboot", "reboot-booted", "reboot-dequeue", "reboot-cancel", "reboot-uncordon",
		"repair-start", "repair-drain-start", "repair-drain", "repair-execute", "repair-next-step", "repair-finish", "repair-dequeue", "repair-enqueue",
	}
	// reports have no steps, and must each have been in a plan.
	reports = []string{"node-connect", "etcd-wait-cluster", "wait-kubernetes", "reboot-wait", "repair-wait"}
	// seldom need more seeds than these, and the scenarios of package op cover them.
	seldom = []string{"reboot-drain-stop", "reboot-drain-timeout", "repair-stop", "repair-drain-timeout", "upgrade-drain", "upgrade-refuse"}
	// Each service has operations of these kinds. The common ones must have run for every service,
	// and the rare ones, whose code all services share, for some.
	commonKinds = []string{"%-bootstrap", "%-confirm", "%-restart", "stop-%"}
	rareKinds   = []string{"%-repair", "%-rollback", "%-wait"}
)

func named(kind string) (names []string) {
	for _, name := range service.All {
		names = append(names, strings.Replace(kind, "%", string(name), 1))
	}
	return names
}

// checkCoverage keeps the simulator from going blind: all that it can do must have happened.
func checkCoverage(t *testing.T, seen map[string]int) {
	t.Helper()
	known := map[string]bool{}
	require := func(what string, anyOf ...string) {
		for _, name := range anyOf {
			known[name] = true
		}
		if !slices.ContainsFunc(anyOf, func(name string) bool { return seen[what+" "+name] > 0 }) {
			t.Errorf("in %d seeds, this never happened: %s %s", standardSeeds, what, strings.Join(anyOf, " or "))
		}
	}
	for _, f := range slices.Concat(allFaults, queueFaults) {
		require("fault", f.name)
	}
	for _, ending := range []string{"lost quorum", "cold start", "dead node"} {
		require("ending", ending)
	}
	for _, name := range operations {
		require("ran", name)
	}
	for _, name := range reports {
		require("planned", name)
	}
	for _, kind := range commonKinds {
		for _, name := range named(kind) {
			require("ran", name)
		}
	}
	for _, kind := range rareKinds {
		require("ran", named(kind)...)
	}
	for event := range seen {
		if _, name, _ := strings.Cut(event, " "); !known[name] && !slices.Contains(seldom, name) {
			t.Errorf("%s is new: add it to the list of what must happen", event)
		}
	}
}
