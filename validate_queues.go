package slipway

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (v *validator) reboot(r Reboot) {
	v.command("reboot.reboot_command", r.RebootCommand)
	v.command("reboot.boot_check_command", r.BootCheckCommand)
	v.atLeast("reboot.max_concurrent_reboots", r.MaxConcurrentReboots, 1)
	v.atLeast("reboot.eviction_timeout_seconds", r.EvictionTimeoutSeconds, 1)
	v.atLeast("reboot.command_timeout_seconds", r.CommandTimeoutSeconds, 0)
	v.atLeast("reboot.command_retries", r.CommandRetries, 0)
	v.atLeast("reboot.command_interval", r.CommandInterval, 0)
	v.atLeast("reboot.evict_retries", r.EvictRetries, 0)
	v.atLeast("reboot.evict_interval", r.EvictInterval, 0)
	v.selector("reboot.protected_namespaces", r.ProtectedNamespaces)
	v.selector("reboot.protected_job_pods", r.ProtectedJobPods)
	if r.TopologyKey != "" {
		v.labelKey("reboot.topology_key", r.TopologyKey)
	}
}

func (v *validator) repair(r Repair) {
	// Only the first procedure of a type is ever searched, so a second would be dead.
	types := firstUses{}
	for i, p := range r.RepairProcedures {
		at := item("repair.repair_procedures", i)
		v.notEmpty(at+".machine_types", len(p.MachineTypes))
		for j, name := range p.MachineTypes {
			if at := item(at+".machine_types", j); v.line(at, name) {
				v.unique(at, name, types)
			}
		}
		v.notEmpty(at+".repair_operations", len(p.RepairOperations))
		names := firstUses{}
		for j, op := range p.RepairOperations {
			v.repairOperation(item(at+".repair_operations", j), op, names)
		}
	}
	v.atLeast("repair.max_concurrent_repairs", r.MaxConcurrentRepairs, 1)
	v.atLeast("repair.eviction_timeout_seconds", r.EvictionTimeoutSeconds, 1)
	v.atLeast("repair.evict_retries", r.EvictRetries, 0)
	v.atLeast("repair.evict_interval", r.EvictInterval, 0)
	v.selector("repair.protected_namespaces", r.ProtectedNamespaces)
	v.selector("repair.protected_job_pods", r.ProtectedJobPods)
	if auto := r.AutoRepair; auto != nil {
		const at = "repair.auto_repair"
		if _, err := r.FindOperation(auto.MachineType, auto.Operation); err != nil {
			v.fail(at, "%v", err)
		}
		if auto.MachineTypeLabel != "" {
			v.labelKey(at+".machine_type_label", auto.MachineTypeLabel)
		}
		v.atLeast(at+".after_seconds", auto.AfterSeconds, 1)
		v.atLeast(at+".max_failed_nodes", auto.MaxFailedNodes, 1)
	}
}

func (v *validator) repairOperation(at string, op RepairOperation, names firstUses) {
	if v.line(at+".operation", op.Operation) {
		v.unique(at+".operation", op.Operation, names)
	}
	v.notEmpty(at+".repair_steps", len(op.RepairSteps))
	for i, step := range op.RepairSteps {
		at := item(at+".repair_steps", i)
		v.notEmpty(at+".repair_command", len(step.RepairCommand))
		v.command(at+".repair_command", step.RepairCommand)
		v.atLeast(at+".command_timeout_seconds", step.CommandTimeoutSeconds, 0)
		v.atLeast(at+".command_retries", step.CommandRetries, 0)
		v.atLeast(at+".command_interval", step.CommandInterval, 0)
		v.atLeast(at+".watch_seconds", step.WatchSeconds, 0)
	}
	v.notEmpty(at+".health_check_command", len(op.HealthCheckCommand))
	v.command(at+".health_check_command", op.HealthCheckCommand)
	v.command(at+".success_command", op.SuccessCommand)
	v.atLeast(at+".command_timeout_seconds", op.CommandTimeoutSeconds, 0)
	v.atLeast(at+".success_command_timeout", op.SuccessCommandTimeout, 0)
}

func (v *validator) notEmpty(at string, length int) {
	if length == 0 {
		v.fail(at, "needs at least one item")
	}
}

func (v *validator) command(at string, argv []string) {
	if len(argv) > 0 && argv[0] == "" {
		v.fail(item(at, 0), "must name a program")
	}
	for i, arg := range argv {
		v.noNUL(item(at, i), arg)
	}
}

func (v *validator) selector(at string, s *metav1.LabelSelector) {
	if s == nil {
		return
	}
	v.labels(at+".matchLabels", s.MatchLabels)
	for i, e := range s.MatchExpressions {
		at := item(at+".matchExpressions", i)
		v.labelKey(at+".key", e.Key)
		switch e.Operator {
		case metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn:
			v.notEmpty(at+".values", len(e.Values))
		case metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist:
			if len(e.Values) > 0 {
				v.fail(at+".values", "must be empty with the operator %s", e.Operator)
			}
		default:
			v.fail(at+".operator", "%q is not one of In, NotIn, Exists, DoesNotExist", e.Operator)
		}
		for j, value := range e.Values {
			v.labelValue(item(at+".values", j), value)
		}
	}
}
