package slipway

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Reboot configures the reboot queue. A nil number means its default, and
// times are in seconds.
type Reboot struct {
	RebootCommand          []string              `json:"reboot_command"`
	BootCheckCommand       []string              `json:"boot_check_command"`
	MaxConcurrentReboots   *int                  `json:"max_concurrent_reboots,omitempty"`
	EvictionTimeoutSeconds *int                  `json:"eviction_timeout_seconds,omitempty"`
	CommandTimeoutSeconds  *int                  `json:"command_timeout_seconds,omitempty"`
	CommandRetries         *int                  `json:"command_retries"`
	CommandInterval        *int                  `json:"command_interval"`
	EvictRetries           *int                  `json:"evict_retries"`
	EvictInterval          *int                  `json:"evict_interval"`
	ProtectedNamespaces    *metav1.LabelSelector `json:"protected_namespaces,omitempty"`
	ProtectedJobPods       *metav1.LabelSelector `json:"protected_job_pods,omitempty"`

	// TopologyKey is a node label. Nodes reboot together only if they agree on its value.
	TopologyKey string `json:"topology_key,omitempty"`
}

// Repair configures the repair queue. A nil number means its default, and
// times are in seconds.
type Repair struct {
	RepairProcedures       []RepairProcedure     `json:"repair_procedures"`
	MaxConcurrentRepairs   *int                  `json:"max_concurrent_repairs,omitempty"`
	ProtectedNamespaces    *metav1.LabelSelector `json:"protected_namespaces,omitempty"`
	EvictRetries           *int                  `json:"evict_retries,omitempty"`
	EvictInterval          *int                  `json:"evict_interval,omitempty"`
	EvictionTimeoutSeconds *int                  `json:"eviction_timeout_seconds,omitempty"`
	ProtectedJobPods       *metav1.LabelSelector `json:"protected_job_pods,omitempty"`

	// AutoRepair is nil unless nodes that stay down are to be queued by the controller.
	AutoRepair *AutoRepair `json:"auto_repair,omitempty"`
}

// AutoRepair says which repair a node gets when it stays unreachable or not Ready.
type AutoRepair struct {
	Operation   string `json:"operation"`
	MachineType string `json:"machine_type"`
	// MachineTypeLabel names a label that, where the file sets it on a node, replaces MachineType.
	MachineTypeLabel string `json:"machine_type_label,omitempty"`
	AfterSeconds     *int   `json:"after_seconds,omitempty"`
	// MaxFailedNodes is how many nodes may be down before none is queued.
	MaxFailedNodes *int `json:"max_failed_nodes,omitempty"`
}

// FindOperation returns the repair of that name for a type of machine.
func (r Repair) FindOperation(machineType, operation string) (RepairOperation, error) {
	i := slices.IndexFunc(r.RepairProcedures, func(p RepairProcedure) bool { return slices.Contains(p.MachineTypes, machineType) })
	if i < 0 {
		return RepairOperation{}, fmt.Errorf("repair.repair_procedures has no procedure for the machine type %q", machineType)
	}
	for _, o := range r.RepairProcedures[i].RepairOperations {
		if o.Operation == operation {
			return o, nil
		}
	}
	return RepairOperation{}, fmt.Errorf("repair.repair_procedures has no operation %q for the machine type %q", operation, machineType)
}

// RepairProcedure lists the repairs that apply to some types of machine.
type RepairProcedure struct {
	MachineTypes     []string          `json:"machine_types"`
	RepairOperations []RepairOperation `json:"repair_operations"`
}

// RepairOperation is a named row of steps, tried until the health check passes.
type RepairOperation struct {
	Operation             string       `json:"operation"`
	RepairSteps           []RepairStep `json:"repair_steps"`
	HealthCheckCommand    []string     `json:"health_check_command"`
	CommandTimeoutSeconds *int         `json:"command_timeout_seconds,omitempty"`
	SuccessCommand        []string     `json:"success_command,omitempty"`
	SuccessCommandTimeout *int         `json:"success_command_timeout,omitempty"`
}

// RepairStep is one attempt to repair a machine.
type RepairStep struct {
	RepairCommand         []string `json:"repair_command"`
	CommandTimeoutSeconds *int     `json:"command_timeout_seconds,omitempty"`
	CommandRetries        *int     `json:"command_retries,omitempty"`
	CommandInterval       *int     `json:"command_interval,omitempty"`
	NeedDrain             bool     `json:"need_drain,omitempty"`
	WatchSeconds          *int     `json:"watch_seconds,omitempty"`
}
