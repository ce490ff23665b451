package op

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/runtime"
)

// CheckChange says why next may not replace the stored cluster. Force overrides only what may be meant:
// the limits on how many nodes go at once, which guard against a truncated file, and a new cgroup driver.
func CheckChange(s *state.State, next *slipway.Cluster, force bool) error {
	if err := s.CheckCredentials(next); err != nil {
		return err
	}
	now := s.Cluster
	if now == nil {
		return nil
	}
	if now.Name != next.Name {
		return fmt.Errorf("the file is for cluster %q, and this store holds cluster %q: correct name, or choose another store with --state-dir", next.Name, now.Name)
	}
	if s.Bootstrap == nil {
		return nil
	}
	problems := fixedSettings(s, next)
	if !force {
		problems = slices.Concat(problems, largeLosses(now, next), driverChange(now, next))
	}
	return errors.Join(problems...)
}

// Recheck is for the moment at which a file that has passed CheckChange is stored, since an upgrade may have moved on.
func Recheck(next *slipway.Cluster) func(*state.State) error {
	return func(now *state.State) error { return CheckChange(now, next, true) }
}

// fixedSettings finds changes that would break the pods, tokens or data of a cluster that exists.
func fixedSettings(s *state.State, next *slipway.Cluster) (problems []error) {
	now := s.Cluster
	keep := func(field, was, wanted string) {
		if was != wanted {
			problems = append(problems, fmt.Errorf("%s cannot change from %q to %q in a cluster that exists: put it back, or build anew after `ckecli reset`", field, was, wanted))
		}
	}
	keep("service_subnet", now.ServiceSubnet, next.ServiceSubnet)
	keep("options.etcd.volume_name", s.Bootstrap.Volume, next.Options.Etcd.VolumeName)
	keep("options.kubelet.cri_endpoint", now.Options.Kubelet.CRISocket(), next.Options.Kubelet.CRISocket())
	keep("options.kubelet.config.clusterDomain", now.ClusterDomain(), next.ClusterDomain())
	if now.PodNetwork != nil && next.PodNetwork != nil {
		keep("pod_network.subnet", now.PodNetwork.Subnet, next.PodNetwork.Subnet)
		for _, subnet := range now.PodNetwork.Subnets() {
			field := "pod_network.node_prefix_length"
			if subnet.Addr().Is6() {
				field += "_ipv6"
			}
			keep(field, fmt.Sprint(now.PodNetwork.NodeBits(subnet)), fmt.Sprint(next.PodNetwork.NodeBits(subnet)))
		}
	}
	for _, n := range next.Nodes {
		if m, enrolled := s.Roster[n.Address]; enrolled && m.DetachedAt.IsZero() && m.Node().Name() != n.Name() {
			problems = append(problems, fmt.Errorf("node %s is called %q and cannot become %q: remove it from the file, apply, and add it again", n.Address, m.Node().Name(), n.Name()))
		}
	}

	course, err := plan.Chart(s, next.KubernetesVersion)
	if err = cmp.Or(err, course.Refusal); err != nil {
		problems = append(problems, err)
	}
	return problems
}

// driverChange holds back a setting that containerd would take at once, under the running pods.
func driverChange(now, next *slipway.Cluster) []error {
	was, wanted := runtime.ChosenCgroupDriver(now.Options.Kubelet), runtime.ChosenCgroupDriver(next.Options.Kubelet)
	if was == wanted {
		return nil
	}
	return []error{fmt.Errorf("options.kubelet.config.cgroupDriver changes from %q to %q, which breaks running pods until their node reboots: if that is meant, add --force", was, wanted)}
}

func largeLosses(now, next *slipway.Cluster) (problems []error) {
	staysControlPlane := make(map[string]bool, len(next.Nodes))
	for _, n := range next.Nodes {
		staysControlPlane[n.Address] = n.ControlPlane
	}
	var members, nodes []string
	for _, n := range now.Nodes {
		controlPlane, stays := staysControlPlane[n.Address]
		if !stays {
			nodes = append(nodes, n.Name())
		}
		if n.ControlPlane && !controlPlane {
			members = append(members, n.Name())
		}
	}
	if all := len(now.ControlPlanes()); len(members)*2 > all {
		problems = append(problems, fmt.Errorf("the file drops %d of etcd's %d members (%s): if that is meant, add --force", len(members), all, some(members)))
	}
	if len(nodes) > 1 && len(nodes)*5 > len(now.Nodes) {
		problems = append(problems, fmt.Errorf("the file drops %d of %d nodes (%s), which is more than a fifth: if that is meant, add --force", len(nodes), len(now.Nodes), some(nodes)))
	}
	return problems
}

// some joins the first few names.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		names = append(slices.Clone(names[:most]), fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}
