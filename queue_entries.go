package slipway

import "time"

// RebootStatus is where an entry of the reboot queue stands.
type RebootStatus string

// The statuses of a RebootEntry. One that is finished leaves the queue.
const (
	RebootQueued    RebootStatus = "queued"
	RebootDraining  RebootStatus = "draining"
	RebootRebooting RebootStatus = "rebooting"
	RebootCancelled RebootStatus = "cancelled"
)

// RepairStatus is where an entry of the repair queue stands.
type RepairStatus string

// The statuses of a RepairEntry. One that is finished stays until it is deleted.
const (
	RepairQueued     RepairStatus = "queued"
	RepairProcessing RepairStatus = "processing"
	RepairSucceeded  RepairStatus = "succeeded"
	RepairFailed     RepairStatus = "failed"
)

// RepairStepStatus is where the current step of a repair stands.
type RepairStepStatus string

// The statuses of a step.
const (
	StepWaiting  RepairStepStatus = "waiting"
	StepDraining RepairStepStatus = "draining"
	StepWatching RepairStepStatus = "watching"
)

// Stage says how far an entry's drain and command have come, so that a new leader skips and repeats nothing.
type Stage string

// The stages, in order. Evicting follows a dry run that passed. The last two are for reboots only.
const (
	StageEvicting Stage = "evicting"
	StageDue      Stage = "due"
	StageStarted  Stage = "started"
	StageDone     Stage = "done"
	StageFailed   Stage = "failed"
	StageBooted   Stage = "booted"
)

// QueueProgress is what the entries of both queues have in common. Times are UTC, in whole seconds.
type QueueProgress struct {
	LastTransitionTime time.Time `json:"last_transition_time"`
	DrainBackOffCount  int       `json:"drain_backoff_count,omitempty"`
	DrainBackOffExpire time.Time `json:"drain_backoff_expire"`

	Stage Stage `json:"stage,omitempty"`
	// Reason says why the entry waits, or why it failed.
	Reason string `json:"reason,omitempty"`
}

// RebootEntry asks for one reboot of one node.
type RebootEntry struct {
	Index int64 `json:"index,string"`
	// Node is the node's address.
	Node   string       `json:"node"`
	Status RebootStatus `json:"status"`
	QueueProgress
	// BootID and WasReady describe the node just before its reboot. BootID is empty if it did not answer.
	BootID   string `json:"boot_id,omitempty"`
	WasReady bool   `json:"was_ready,omitempty"`
}

// UnderWay reports whether the entry holds a slot.
func (e RebootEntry) UnderWay() bool {
	return e.Status == RebootDraining || e.Status == RebootRebooting
}

// RepairEntry asks for one repair of one machine, which need not be a node.
type RepairEntry struct {
	Index       int64        `json:"index,string"`
	Address     string       `json:"address"`
	Nodename    string       `json:"nodename"`
	Serial      string       `json:"serial,omitempty"`
	MachineType string       `json:"machine_type"`
	Operation   string       `json:"operation"`
	Status      RepairStatus `json:"status"`
	// Step counts from 0, and equals the number of steps once they have run out.
	Step       int              `json:"step"`
	StepStatus RepairStepStatus `json:"step_status"`
	// Deleted asks the controller to remove the entry.
	Deleted bool `json:"deleted"`
	QueueProgress
}

// Finished reports whether the repair has succeeded or failed.
func (e RepairEntry) Finished() bool { return e.Status == RepairSucceeded || e.Status == RepairFailed }

// UnderWay reports whether the entry holds a slot.
func (e RepairEntry) UnderWay() bool {
	return e.Status == RepairProcessing && e.StepStatus != StepWaiting
}

// QueueStatus is one of the two queues.
type QueueStatus[E RebootEntry | RepairEntry] struct {
	Enabled bool `json:"enabled"`
	Entries []E  `json:"entries,omitempty"`
}
