package slipway

import "time"

// Phase is CKE's one word for what the controller is doing. Slipway derives it from the plan.
type Phase string

// The phases that Slipway reports, most urgent first.
const (
	PhaseRivers          Phase = "rivers"
	PhaseEtcdBootAborted Phase = "etcd-boot-aborted"
	PhaseEtcdBoot        Phase = "etcd-boot"
	PhaseEtcdStart       Phase = "etcd-start"
	PhaseEtcdWait        Phase = "etcd-wait"
	PhaseK8sStart        Phase = "k8s-start"
	PhaseEtcdMaintain    Phase = "etcd-maintain"
	PhaseK8sMaintain     Phase = "k8s-maintain"
	PhaseStopCP          Phase = "stop-control-plane"
	PhaseUncordonNodes   Phase = "uncordon-nodes"
	PhaseRepairMachines  Phase = "repair-machines"
	PhaseRebootNodes     Phase = "reboot-nodes"
	PhaseCompleted       Phase = "completed"
)

// ServerStatus is the line that `ckecli status` prints for programs.
type ServerStatus struct {
	Phase     Phase     `json:"phase"`
	Timestamp time.Time `json:"timestamp"`
}

// ClusterStatus is all that one pass found out. It holds no secret.
type ClusterStatus struct {
	ConfigVersion string `json:"config_version"`
	Name          string `json:"name"`
	// ObservedGeneration is the generation of the cluster file that this status answers.
	ObservedGeneration int64 `json:"observed_generation"`
	// State is the management state as observed; a paused cluster is Unmanaged.
	State  ManagementState `json:"state"`
	Paused bool            `json:"paused"`
	Phase  Phase           `json:"phase"`
	// Converged means that nothing is left to do but what is deferred, and the work of the queues.
	Converged bool `json:"converged"`
	// Ready means that the control plane is, and more than half of the nodes are.
	Ready       bool        `json:"ready"`
	TaskSummary string      `json:"task_summary"`
	Conditions  []Condition `json:"conditions"`
	// Plan lists every difference between the file and the cluster.
	Plan           []Difference         `json:"plan"`
	CurrentVersion *VersionAvailability `json:"current_version_availability,omitempty"`
	TargetVersion  *VersionAvailability `json:"target_version_availability,omitempty"`
	// CertificatesDue is when the first certificate on a reachable node is to be renewed, which takes a controller.
	CertificatesDue time.Time `json:"certificates_due,omitzero"`
	// UpgradeFindings is what to know before the steps of an upgrade that have yet to begin.
	UpgradeFindings []UpgradeFinding `json:"upgrade_findings,omitempty"`
	// CertificatesExpire is when the first certificate on a reachable node runs out.
	CertificatesExpire time.Time        `json:"certificates_expire,omitzero"`
	Nodes              []NodeStatus     `json:"nodes"`
	Etcd               EtcdStatus       `json:"etcd"`
	Kubernetes         KubernetesStatus `json:"kubernetes"`

	RebootQueue QueueStatus[RebootEntry] `json:"reboot_queue"`
	RepairQueue QueueStatus[RepairEntry] `json:"repair_queue"`
	// Sabakan is nil unless a daemon follows an inventory.
	Sabakan *SabakanStatus `json:"sabakan,omitempty"`
	// Backup is nil if none is scheduled and none was taken.
	Backup *BackupStatus `json:"backup,omitempty"`
}

// SabakanStatus is the outcome of the last look at the inventory.
type SabakanStatus struct {
	// Refused names what was not believed or could not be done, and needs a person.
	Refused []string `json:"refused,omitempty"`
	// Waits names what will be done once the cluster allows it.
	Waits []string `json:"waits,omitempty"`
	// Warnings names the machines and labels that were skipped.
	Warnings []string `json:"warnings,omitempty"`
}

// ConditionType names a Condition.
type ConditionType string

// The conditions of a cluster.
const (
	ConditionAvailable   ConditionType = "Available"
	ConditionProgressing ConditionType = "Progressing"
	ConditionFailing     ConditionType = "Failing"
	ConditionMigrating   ConditionType = "Migrating"
)

// ConditionStatus says whether a Condition holds.
type ConditionStatus string

// The values of a Condition.
const (
	ConditionTrue    ConditionStatus = "True"
	ConditionFalse   ConditionStatus = "False"
	ConditionUnknown ConditionStatus = "Unknown"
)

// Condition sums up one aspect of the cluster. Its time moves only with its status.
type Condition struct {
	Type               ConditionType   `json:"type"`
	Status             ConditionStatus `json:"status"`
	LastTransitionTime time.Time       `json:"last_transition_time"`
	Reason             string          `json:"reason"`
	Message            string          `json:"message,omitempty"`
}

// DifferenceState says what is happening about a Difference.
type DifferenceState string

// The states of a Difference.
const (
	// DifferenceReady can be acted on now.
	DifferenceReady DifferenceState = "ready"
	// DifferenceRunning is being acted on.
	DifferenceRunning DifferenceState = "running"
	// DifferenceWaiting depends on something else, which WaitsFor names.
	DifferenceWaiting DifferenceState = "waiting"
	// DifferenceRetrying has failed, perhaps by chance, and will be tried again.
	DifferenceRetrying DifferenceState = "retrying"
	// DifferenceFailed probably needs a person. The controller keeps trying where that is safe.
	DifferenceFailed DifferenceState = "failed"
	// DifferenceDeferred is left for later on purpose, and does not count against convergence.
	DifferenceDeferred DifferenceState = "deferred"
)

// Difference is one way in which the cluster is not as wanted, and the operation that mends it.
type Difference struct {
	// ID stays the same from pass to pass.
	ID        string `json:"id"`
	Operation string `json:"operation"`
	// Queue is "reboot" or "repair" if the difference is that queue's work, and not the cluster file's.
	Queue string `json:"queue,omitempty"`
	// Summary reads like "restart kubelet on w3".
	Summary  string          `json:"summary"`
	Node     string          `json:"node,omitempty"`
	Service  string          `json:"service,omitempty"`
	Reason   string          `json:"reason"`
	State    DifferenceState `json:"state"`
	WaitsFor string          `json:"waits_for,omitempty"`
	// Settling means that the wait should end by itself, and soon.
	Settling bool `json:"settling,omitempty"`
	// Diff shows the change to the service's arguments and files.
	Diff string `json:"diff,omitempty"`
	// Destructive says what is lost for good; Outage says what stops serving for a while.
	Destructive string `json:"destructive,omitempty"`
	Outage      string `json:"outage,omitempty"`
	// Step is the step that is running, or that failed with Error. Log is the end of the unit's log then.
	Step  string   `json:"step,omitempty"`
	Error string   `json:"error,omitempty"`
	Log   []string `json:"log,omitempty"`
}

// Outstanding reports whether the difference counts against convergence.
func (d Difference) Outstanding() bool { return d.State != DifferenceDeferred && d.Queue == "" }

// VersionAvailability counts the nodes that run one version of Kubernetes.
type VersionAvailability struct {
	Version string `json:"version"`
	// UpdatedReplicas are nodes whose services are all as wanted; ReadyReplicas are those of them that are Ready.
	UpdatedReplicas int                `json:"updated_replicas"`
	ReadyReplicas   int                `json:"ready_replicas"`
	Errors          []string           `json:"errors,omitempty"`
	Generations     []ObjectGeneration `json:"generations,omitempty"`
}

// ObjectGeneration is what Slipway's last write to a Kubernetes object produced.
type ObjectGeneration struct {
	Group          string `json:"group"`
	Resource       string `json:"resource"`
	Namespace      string `json:"namespace,omitempty"`
	Name           string `json:"name"`
	LastGeneration int64  `json:"last_generation"`
}
