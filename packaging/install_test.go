//go:build linux

// Package packaging tests those parts of its scripts that need no compiler and no systemd. The scenarios test the rest.
package packaging

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// files maps a path to its content.
type files map[string]string

func (f files) in(t *testing.T, folder string) string {
	for name, content := range f {
		path := filepath.Join(folder, name)
		testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testkit.Must(t, os.WriteFile(path, []byte(content), 0o755))
	}
	return folder
}

func (f files) areAllIn(t *testing.T, folder string) {
	t.Helper()
	found := files{}
	testkit.Must(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(folder, name))
		found[name] = string(content)
		return err
	}))
	if !maps.Equal(found, f) {
		t.Errorf("found %v, want %v", found, f)
	}
}

func spacedFolder(t *testing.T) string { return filepath.Join(t.TempDir(), "a b") }

// run takes a copy of the scripts, so that go's cache of results sees them change.
func run(t *testing.T, env []string, script string, args ...string) (string, error) {
	scripts := filepath.Join(spacedFolder(t), "packaging")
	testkit.Must(t, os.CopyFS(scripts, os.DirFS(".")))
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{filepath.Join(scripts, script)}, args...)...)
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestPlaceFollowsALinkToAFolder(t *testing.T) {
	tree := files{"bin/cke": "new", "share/man/a page": "new"}.in(t, spacedFolder(t))
	root := files{"bin/cke": "old", "man/other": "theirs", "share/other": "theirs"}.in(t, spacedFolder(t))
	testkit.Must(t, os.Symlink("../man", filepath.Join(root, "share/man"))) // As on Arch Linux.
	testkit.Must(t, os.Symlink("cke", filepath.Join(tree, "bin/link")))
	if output, err := run(t, nil, "place.sh", tree, root); err != nil {
		t.Fatal(err, output)
	}
	files{"bin/cke": "new", "man/a page": "new", "man/other": "theirs", "share/other": "theirs"}.areAllIn(t, root)
	if _, err := exec.LookPath(filepath.Join(root, "bin/link")); err != nil {
		t.Error(err)
	}
}

func TestPlaceChangesNothingIfOneFileFails(t *testing.T) {
	tree := files{"a/cke": "new", "blocked/file": "new", "z/cke": "new"}.in(t, spacedFolder(t))
	before := files{"a/cke": "old", "blocked": "no folder", "z/cke": "old"}
	root := before.in(t, spacedFolder(t))
	if output, err := run(t, nil, "place.sh", tree, root); err == nil || !strings.Contains(output, "blocked") {
		t.Errorf("%v: %s", err, output)
	}
	before.areAllIn(t, root)
}

func TestUninstallRemovesOnlyWhatInstallPlaced(t *testing.T) {
	cke := files{"bin/cke": "", "bin/other": ""}
	slipway := files{"bin/cke": "", "bin/other": "", "lib/slipway/cke-node-linux-amd64": ""}
	for _, tc := range []struct {
		before, after files
		owned, says   string
	}{
		{slipway, files{"bin/other": ""}, "false", "removed Slipway"},
		{cke, cke, "false", "Slipway is not installed"},
		{slipway, slipway, "true", "belongs to a package"},
	} {
		prefix := tc.before.in(t, t.TempDir())
		tools := files{"dpkg-query": "#!/bin/sh\n" + tc.owned, "rpm": "#!/bin/sh\nfalse"}.in(t, t.TempDir())
		output, err := run(t, []string{"PREFIX=" + prefix, "DESTDIR=", "PATH=" + tools + ":" + os.Getenv("PATH")}, "install.sh", "uninstall")
		if !strings.Contains(output, tc.says) || (err != nil) != maps.Equal(tc.before, tc.after) {
			t.Errorf("want %q, got %v: %s", tc.says, err, output)
		}
		tc.after.areAllIn(t, prefix)
	}
}
