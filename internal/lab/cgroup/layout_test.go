package cgroup

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParse(t *testing.T) {
	for name, test := range map[string]struct {
		mounts, membership string
		want               Group
		unified            bool
	}{
		"v2": {
			mounts:     "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
			membership: "0::/user.slice/a:b.scope\n",
			want:       Group{{"/sys/fs/cgroup", "", "/sys/fs/cgroup/user.slice/a:b.scope"}},
			unified:    true,
		},
		"hybrid, with an unmounted hierarchy and a mount elsewhere": {
			mounts: `1 0 0:1 / /sys/fs/cgroup rw - tmpfs tmpfs rw
2 1 0:2 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
3 1 0:3 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
4 1 0:4 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
5 0 0:4 / /run/other rw - cgroup2 none rw
`,
			membership: "3:rdma:/\n2:cpu,cpuacct:/job\n1:cpuset:/\n0::/\n",
			want: Group{
				{"/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/job"},
				{"/sys/fs/cgroup/cpuset", "cpuset", "/sys/fs/cgroup/cpuset"},
				{"/sys/fs/cgroup/unified", "", "/sys/fs/cgroup/unified"},
			},
		},
		"a container that sees part of a hierarchy": {
			mounts:     "2 1 0:2 /box/1 /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd\n",
			membership: "1:name=systemd:/box/1/job\n",
			want:       Group{{"/sys/fs/cgroup/systemd", "name=systemd", "/sys/fs/cgroup/systemd/job"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := parse(test.mounts, test.membership)
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
			if got.Unified() != test.unified {
				t.Errorf("Unified() = %v", got.Unified())
			}
		})
	}
}
