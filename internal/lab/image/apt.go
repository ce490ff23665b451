package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// installTools installs what the build needs, or names it where there is no apt.
func installTools(ctx context.Context, progress io.Writer) error {
	if _, err := exec.LookPath("mmdebstrap"); err == nil && exists("/usr/share/keyrings/debian-archive-keyring.gpg") {
		return nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil {
		return errors.New("the host image needs mmdebstrap, apt and debian-archive-keyring: install them and try again")
	}
	_, _ = fmt.Fprintln(progress, "installing mmdebstrap and debian-archive-keyring with apt")
	// One dead source fails an update that has fetched the rest, so the install decides.
	_ = exec.CommandContext(ctx, "apt-get", "update").Run()
	cmd := exec.CommandContext(ctx, "apt-get", "-o", "DPkg::Lock::Timeout=120", "install", "--yes",
		"--no-install-recommends", "mmdebstrap", "debian-archive-keyring")
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("install mmdebstrap and debian-archive-keyring: %w; install them yourself and try again:\n%s", err, tail(output))
	}
	return nil
}

// aptMirror returns the machine's own Debian mirror, or "" to leave the choice to mmdebstrap.
func aptMirror(ctx context.Context) string {
	output, _ := exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").Output()
	for uri := range strings.FieldsSeq(string(output)) {
		if strings.HasPrefix(uri, "http://") || strings.HasPrefix(uri, "https://") {
			return uri
		}
	}
	return ""
}

// aptProxy turns apt's proxy settings, which mmdebstrap does not read, into environment entries.
func aptProxy(ctx context.Context) []string {
	var env []string
	for _, scheme := range []string{"http", "https"} {
		output, _ := exec.CommandContext(ctx, "apt-config", "dump", "--format", "%v%n", "Acquire::"+scheme+"::Proxy").Output()
		if proxy, _, _ := strings.Cut(string(output), "\n"); strings.Contains(proxy, "://") {
			env = append(env, scheme+"_proxy="+proxy)
		}
	}
	return env
}
