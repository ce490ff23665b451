//go:build mtest

package mtest

import "strings"

// wantRejectedSettingsHeld asks a cluster at 1.34.3 for 1.37.2 with settings that only the old versions take.
// No daemon may run. It leaves the file and the cluster as they were.
func (s *scenario) wantRejectedSettingsHeld() {
	const (
		flag = "etcd 3.7.4 rejects --experimental-compaction-batch-limit in options.etcd.extra_args"
		gate = "rejects the feature gate SidecarContainers in options.kube-scheduler.extra_args"
	)
	version, options := s.file.KubernetesVersion, s.file.Options
	s.file.KubernetesVersion = "1.37.2"
	s.file.Options.Etcd.ExtraArgs = []string{"--experimental-compaction-batch-limit=500"}
	s.file.Options.Scheduler.ExtraArgs = []string{"--feature-gates=SidecarContainers=true"}
	shown := s.run("ckecli", "plan", s.save())
	s.wantText(shown, flag, gate)
	if strings.Contains(shown, "could not be asked") {
		s.Errorf("the check is incomplete:\n%s", shown)
	}
	s.wantText(s.refused("ckecli", s.applyArgs("--yes")...), flag, gate, "nothing was changed")

	// With the file stored already, it is the leader that holds the upgrade back.
	s.file.Options.Etcd = options.Etcd
	s.run("ckecli", "cluster", "set", s.save())
	s.wantText(s.refused("ckecli", s.applyArgs("--yes")...), gate)
	status := s.status()
	for _, n := range s.file.ControlPlanes() {
		if have := serviceOn(status, n.Hostname, "kube-apiserver").Version; have != "1.34.3" {
			s.Fatalf("kube-apiserver on %s has moved to %s", n.Hostname, have)
		}
	}

	s.file.KubernetesVersion, s.file.Options = version, options
	s.apply()
}
