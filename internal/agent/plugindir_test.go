package agent

import (
	"strings"
	"testing"
)

func TestPluginDirs(t *testing.T) {
	for config, want := range map[string]string{
		"  bin_dir = \"/usr/lib/cni\"\n  conf_dir = \"/etc/cni/net.d\"": "/usr/lib/cni",
		"  bin_dir = ''\n  bin_dirs = ['/a', '/opt/cni/bin/']":          "/a /opt/cni/bin",
		"": "",
	} {
		if got := strings.Join(pluginDirs(config), " "); got != want {
			t.Errorf("%q gives %q, not %q", config, got, want)
		}
	}
}
