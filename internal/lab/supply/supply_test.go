package supply

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// lackingKubernetes returns a default directory with every other component,
// and makes a stand-in for micromamba the only tool on PATH. The stand-in has
// only the packaged version, and adds a line to the file installs for each install.
func lackingKubernetes(t *testing.T) (set Set, installs string) {
	cache, tools := t.TempDir(), t.TempDir()
	versions, err := release.For(packagedKubernetes)
	testkit.Must(t, err)
	set = Set{Dir: filepath.Join(cache, "artifacts"), Versions: versions}
	for _, c := range release.Components[1:] {
		testkit.Must(t, os.MkdirAll(set.folder(c), 0o755))
		for _, name := range c.Programs() {
			testkit.Must(t, os.WriteFile(set.Path(name), []byte(name), 0o755))
			testkit.Must(t, seal(set.Path(name)))
		}
	}
	installs = filepath.Join(tools, "installs")
	testkit.Must(t, os.WriteFile(filepath.Join(tools, "micromamba"), []byte(`#!/bin/sh -e
PATH=/usr/bin:/bin
case "$*" in *==`+packagedKubernetes+`) ;; *) exit 1;; esac
case "$*" in *--dry-run*) exit 0;; esac
echo >> "$INSTALLS"
mkdir -p "$5/bin"
for name in `+strings.Join(release.Kubernetes.Programs(), " ")+`; do
	cp /bin/sh "$5/bin/$name"
	[ -z "$FAIL" ] || { echo "$FAIL" >&2; exit 1; }
done
`), 0o755))
	t.Setenv("INSTALLS", installs)
	t.Setenv("FAIL", "")
	t.Setenv("PATH", tools)
	t.Setenv("CKE_CACHE_DIR", cache)
	return set, installs
}

func TestRunsAtOnceInstallOnceAndLaterOnesNeedNoTools(t *testing.T) {
	set, installs := lackingKubernetes(t)
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			if got, err := Ensure(t.Context(), Options{}); err != nil || got != set {
				t.Errorf("got %+v, %v; want %+v", got, err, set)
			}
		})
	}
	wg.Wait()
	if lines, err := os.ReadFile(installs); len(lines) != 1 {
		t.Errorf("%d installs (%v), want 1", len(lines), err)
	}
	_, err := artifact.NewCache(t.TempDir(), nil).Fetch(t.Context(), artifact.Source{Directory: set.Dir}, set.Versions.Program("kubelet", runtime.GOARCH), "")
	testkit.Must(t, err)

	t.Setenv("PATH", "")
	var stdout, stderr bytes.Buffer
	cmd := Command()
	cmd.SetArgs([]string{})
	cmd.SetOut(&stdout)
	cmd.SetErr(&stderr)
	testkit.Must(t, cmd.Execute())
	if stdout.String() != set.Dir+"\n" || strings.Count(stderr.String(), "already there") != len(release.Components) {
		t.Errorf("printed %q and %q", &stdout, &stderr)
	}
}

func TestInterruptedWorkIsNeverPublished(t *testing.T) {
	set, _ := lackingKubernetes(t)
	t.Setenv("FAIL", "disk full")
	if _, err := Ensure(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "disk full") {
		t.Fatalf("got %v, want the tool's complaint", err)
	}
	if _, err := os.Stat(set.folder(release.Kubernetes)); err == nil {
		t.Fatal("a failed install was published")
	}

	t.Setenv("FAIL", "")
	leftover := filepath.Join(set.Dir, ".work", "kubernetes-"+packagedKubernetes, "killed")
	testkit.Must(t, os.MkdirAll(leftover, 0o755))
	for range 2 { // The second pass mends a folder that lacks a program.
		_, err := Ensure(t.Context(), Options{})
		testkit.Must(t, err)
		testkit.Must(t, os.Remove(set.Path("kubelet")))
	}
	if _, err := os.Stat(leftover); err == nil {
		t.Error("a killed run's files were kept")
	}
}

func TestWithoutAPackageKubernetesIsBuilt(t *testing.T) {
	lackingKubernetes(t)
	var log bytes.Buffer
	_, err := Ensure(t.Context(), Options{KubernetesVersion: "1.35", Log: &log})
	if err == nil || !strings.Contains(err.Error(), "install Go") || !strings.Contains(log.String(), "kubernetes 1.35.4: building from the Go module") {
		t.Errorf("got %v after %q", err, &log)
	}
	t.Setenv("PATH", "")
	if set, err := choose(t.Context(), Options{}); err != nil || set.Versions.Kubernetes == packagedKubernetes {
		t.Errorf("without micromamba, the default is %+v, %v", set, err)
	}
}

func TestSharedLibrariesNeverChangeAProgramsVersion(t *testing.T) {
	clientGo := requirement{"k8s.io/client-go", "v0.37.2"}
	product := []requirement{{"go.etcd.io/etcd/api/v3", "v3.7.4"}, {"go.etcd.io/etcd/server/v3", "v3.7.4"}, clientGo}
	for _, c := range []struct {
		recipe recipe
		want   []requirement
	}{
		{recipeFor(release.Etcd, "3.6.17"), []requirement{clientGo}},
		{recipeFor(release.Kubernetes, "1.35.4"), nil},
		{recipeFor(release.Kubernetes, "1.37.2"), product},
	} {
		if got := c.recipe.shareable(product); !slices.Equal(got, c.want) {
			t.Errorf("%s %s shares %v, want %v", c.recipe.component, c.recipe.version, got, c.want)
		}
	}
}
