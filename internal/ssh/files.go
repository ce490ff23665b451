package ssh

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/slipway-k8s/slipway/internal/yamlfile"
)

// ExpandHome replaces a leading ~/ with the home folder.
func ExpandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return path
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, rest)
	}
	// systemd sets no $HOME for a service without User=.
	if me, err := user.Current(); err == nil {
		return filepath.Join(me.HomeDir, rest)
	}
	return path
}

// readFile reads a regular text file of at most limit bytes, however it was saved. /dev/null counts as an empty one.
func readFile(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() && path != os.DevNull:
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s is larger than %d MiB", path, limit>>20)
	}
	data, err := os.ReadFile(path)
	return yamlfile.Normalize(data), err
}
