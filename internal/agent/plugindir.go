package agent

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
)

// containerd 2.1 has a list, bin_dirs, beside the older bin_dir.
var (
	pluginDirSetting = regexp.MustCompile(`(?m)^\s*bin_dirs? = .*`)
	quotedPath       = regexp.MustCompile(`["'](/[^"']*)["']`)
)

// strayPluginDir names the folder where the host's containerd would look for CNI plugins in vain, or is empty.
func (m *machine) strayPluginDir(ctx context.Context) string {
	config, _ := m.run(ctx, "containerd", "config", "dump")
	dirs := pluginDirs(config)
	if len(dirs) == 0 || slices.ContainsFunc(dirs, func(dir string) bool { return dir == "/opt/cni/bin" || m.exists(dir) }) {
		return ""
	}
	return dirs[0]
}

func pluginDirs(containerdConfig string) (dirs []string) {
	for _, setting := range pluginDirSetting.FindAllString(containerdConfig, -1) {
		for _, path := range quotedPath.FindAllStringSubmatch(setting, -1) {
			dirs = append(dirs, filepath.Clean(path[1]))
		}
	}
	return dirs
}
