package artifact

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

var agents inspector

// NodeAgent returns the cke-node program for arch: cke-node-linux-<arch>, or
// cke-node if it is built for arch, beside the running program or else on PATH.
func NodeAgent(arch string) (File, error) {
	var dirs []string
	if self, err := os.Executable(); err == nil {
		if resolved, err := filepath.EvalSymlinks(self); err == nil {
			self = resolved
		}
		dirs = append(dirs, filepath.Dir(self))
	}
	return findNodeAgent(append(dirs, filepath.SplitList(os.Getenv("PATH"))...), arch)
}

func findNodeAgent(dirs []string, arch string) (File, error) {
	if err := checkArchSupported(arch); err != nil {
		return File{}, err
	}
	name := "cke-node-linux-" + arch
	problems := []error{permanentf("found no cke-node for linux/%s: build it with `make build`, and put %s beside this program or on PATH", arch, name)}
	for _, dir := range dirs {
		// The agent runs as root on every node, so the working directory must not supply it.
		if !filepath.IsAbs(dir) {
			continue
		}
		for _, path := range []string{filepath.Join(dir, name), filepath.Join(dir, "cke-node")} {
			found, err := agents.inspect(path)
			if err == nil {
				err = found.checkArch(path, arch)
			}
			if err == nil {
				return found.File, nil
			}
			if !errors.Is(err, fs.ErrNotExist) {
				problems = append(problems, err)
			}
		}
	}
	return File{}, errors.Join(problems...)
}
