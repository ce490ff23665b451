package slipway

import "time"

// RecordStatus says how far an operation got.
type RecordStatus string

// The states of a Record. A failure is RecordCancelled with Error set, as in CKE.
const (
	RecordNew       RecordStatus = "new"
	RecordRunning   RecordStatus = "running"
	RecordCompleted RecordStatus = "completed"
	RecordCancelled RecordStatus = "cancelled"
)

// Record is the stored history of one run of an operation.
type Record struct {
	ID        int64        `json:"id,string"`
	Status    RecordStatus `json:"status"`
	Operation string       `json:"operation"`
	Command   Command      `json:"command"`
	Targets   []string     `json:"targets"`
	Info      string       `json:"info"`
	Error     string       `json:"error"`
	StartAt   time.Time    `json:"start-at"`
	EndAt     time.Time    `json:"end-at"`
}

// Command is the step that an operation is running, or the last that it ran.
type Command struct {
	Name   string `json:"name"`
	Target string `json:"target"`
}
