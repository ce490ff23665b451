package host

import (
	"os"

	"github.com/slipway-k8s/slipway/internal/lab/image"
)

// diskFile is a file that a host is installed with.
type diskFile struct {
	path    string
	mode    os.FileMode
	content string
}

// ownContainerd replaces Debian's settings, which look for CNI plugins in /usr/lib/cni.
// The lab has no registry to pull a sandbox image from, and may lack the right to lower an OOM score.
const ownContainerd = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "slipway.invalid/pause:1"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
`

// systemFiles are those that only some systems take.
func systemFiles(system image.System) (files []diskFile) {
	if !system.Debian12 {
		// All clients share the router's address, so one's penalty would lock out the rest. Older sshd has no penalties.
		files = append(files, diskFile{"etc/ssh/sshd_config.d/lab-penalties.conf", 0o644, "PerSourcePenalties no\n"})
	}
	if system.Containerd {
		files = append(files, diskFile{"etc/containerd/config.toml", 0o644, ownContainerd})
	}
	return files
}
