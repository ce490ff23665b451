package smoke

import "slices"

// Check names one thing that is tested.
type Check string

// The checks on each node, in the order in which they run, and then those on the cluster.
const (
	Ready   Check = "ready"
	Pod     Check = "pod"
	Logs    Check = "logs"
	Exec    Check = "exec"
	Network Check = "network"
	Service Check = "service"
	DNS     Check = "dns"

	Scheduler Check = "scheduler"
	Cleanup   Check = "cleanup"
)

// NodeChecks are the checks that every NodeReport lists.
var NodeChecks = []Check{Ready, Pod, Logs, Exec, Network, Service, DNS}

// Status is the outcome of a check.
type Status string

// A check is NotRun until it has been seen to pass or fail.
const (
	Passed Status = "passed"
	Failed Status = "failed"
	NotRun Status = "not-run"
)

// Result is the outcome of one check, on a node or on the cluster.
type Result struct {
	Check  Check  `json:"check"`
	Status Status `json:"status"`
	// Reason says why the check failed or did not run.
	Reason string `json:"reason,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

// Results has one Result for each of some checks.
type Results []Result

// NodeReport is what was found on one node.
type NodeReport struct {
	Name    string  `json:"name"`
	Address string  `json:"address"`
	Checks  Results `json:"checks"`
}

// Report is what `ckecli smoke-test -o json` prints.
type Report struct {
	// Passed means that no check failed, and that the run was not cut short.
	Passed bool `json:"passed"`
	// Error says why the run was cut short.
	Error     string       `json:"error,omitempty"`
	Namespace string       `json:"namespace"`
	Seconds   float64      `json:"seconds"`
	Cluster   Results      `json:"cluster"`
	Nodes     []NodeReport `json:"nodes"`
}

func newResults(checks ...Check) Results {
	results := make(Results, len(checks))
	for i, check := range checks {
		results[i] = Result{Check: check, Status: NotRun}
	}
	return results
}

// Of returns the result of a check, which must be listed.
func (rs Results) Of(check Check) *Result {
	return &rs[slices.IndexFunc(rs, func(r Result) bool { return r.Check == check })]
}

// Count is the number of results with a status.
func (rs Results) Count(status Status) (n int) {
	for _, r := range rs {
		if r.Status == status {
			n++
		}
	}
	return n
}

// Count is the number of results with a status, on the cluster and on all nodes.
func (r *Report) Count(status Status) int {
	n := r.Cluster.Count(status)
	for _, node := range r.Nodes {
		n += node.Checks.Count(status)
	}
	return n
}

func (rs Results) pass(check Check) { *rs.Of(check) = Result{Check: check, Status: Passed} }

func (rs Results) fail(check Check, reason, remedy string) {
	*rs.Of(check) = Result{Check: check, Status: Failed, Reason: reason, Remedy: remedy}
}

func (rs Results) skip(check Check, reason string) {
	*rs.Of(check) = Result{Check: check, Status: NotRun, Reason: reason}
}

// skipRest gives a reason to each check that has neither run nor been given one.
func (rs Results) skipRest(reason string) {
	for i, r := range rs {
		if r.Status == NotRun && r.Reason == "" {
			rs[i].Reason = reason
		}
	}
}

func (rs Results) passed(check Check) bool { return rs.Of(check).Status == Passed }
