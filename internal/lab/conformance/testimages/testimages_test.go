package testimages

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestChoose(t *testing.T) {
	recipes := map[string]images.Spec{"agnhost": {User: "1"}, "pause": {User: "2"}}
	specs, err := choose(recipes, []string{
		"a.invalid:5000/pause:3", "a.invalid/e2e/agnhost:2", "a.invalid/e2e/agnhost:1", "a.invalid/e2e/agnhost:2",
		"a.invalid/" + privateProject + "/agnhost:1", "a.invalid/invalid/alpine:3", "",
	})
	testkit.Must(t, err)
	var got []string
	for _, spec := range specs {
		got = append(got, spec.Name+" "+spec.User)
	}
	if diff := cmp.Diff([]string{"a.invalid/e2e/agnhost:1 1", "a.invalid/e2e/agnhost:2 1", "a.invalid:5000/pause:3 2"}, got); diff != "" {
		t.Fatal(diff)
	}
	if cmp.Equal(specs[0].Labels, specs[1].Labels) {
		t.Error("two tags of agnhost would have the same ID")
	}
	if _, err := choose(recipes, []string{"a.invalid/pause:3"}); err == nil || !strings.Contains(err.Error(), "no image named agnhost") {
		t.Errorf("without agnhost among the names: %v", err)
	}
}

func TestUserlandFromTree(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"etc/resolv.conf", "usr/bin/nslookup", "usr/share/doc/a/b"} {
		testkit.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		testkit.Must(t, os.WriteFile(filepath.Join(root, name), nil, 0o500))
	}
	testkit.Must(t, os.Symlink("dash", filepath.Join(root, "usr/bin/sh")))
	testkit.Must(t, os.Symlink("usr/bin", filepath.Join(root, "bin")))
	testkit.Must(t, os.Chmod(filepath.Join(root, "etc"), 0o777|os.ModeSticky))
	files, err := readTree(root)
	testkit.Must(t, err)
	want := []images.File{
		{Path: "/bin", Link: "usr/bin", Mode: 0o777},
		{Path: "/etc", Mode: 0o1777},
		{Path: "/usr", Mode: 0o700},
		{Path: "/usr/bin", Mode: 0o700},
		{Path: "/usr/bin/nslookup", Source: filepath.Join(root, "usr/bin/nslookup"), Mode: 0o500},
		{Path: "/usr/share", Mode: 0o700},
		{Path: "/usr/bin/sh", Link: "busybox"},
	}
	if diff := cmp.Diff(want, linkApplets(files, []string{"nslookup", "sh"})); diff != "" {
		t.Error(diff)
	}
}

func TestStoreFollowsContent(t *testing.T) {
	dir, program := t.TempDir(), filepath.Join(t.TempDir(), "program")
	build := func(content string, log io.Writer) string {
		testkit.Must(t, os.WriteFile(program, []byte(content), 0o700))
		path, err := store(dir, []images.Spec{{Name: "a.invalid/a:1", Files: []images.File{{Path: "/a", Source: program}}}}, log)
		testkit.Must(t, err)
		return path
	}
	first := build("one", io.Discard)
	var log strings.Builder
	if again := build("one", &log); again != first || log.Len() > 0 {
		t.Errorf("the same input gave %s after %s, and logged %q", again, first, &log)
	}
	second := build("two", io.Discard)
	if kept, _ := filepath.Glob(filepath.Join(dir, "*")); second == first || !cmp.Equal(kept, []string{second}) {
		t.Errorf("a new program gave %s after %s, and the cache holds %q", second, first, kept)
	}
}
