package artifact

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/release"
)

var errNoBundles = errors.New("no bundle is imported")

// BundlesDir is the folder of a Cache's dir that holds imported bundles. A Cache only ever reads it.
func BundlesDir(cacheDir string) string { return filepath.Join(cacheDir, "imported") }

// A Bundle is an imported one.
type Bundle struct {
	// Dir is laid out like a Source's Directory.
	Dir      string
	Imported time.Time
}

// ID is the name of its folder.
func (b Bundle) ID() string { return filepath.Base(b.Dir) }

// Bundles lists the imported bundles, the latest first. A folder whose name begins with a dot is an unfinished one.
func Bundles(cacheDir string) ([]Bundle, error) {
	dir := BundlesDir(cacheDir)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the imported bundles: %w", err)
	}
	var bundles []Bundle
	for _, e := range entries {
		if info, err := e.Info(); err == nil && info.IsDir() && !strings.HasPrefix(e.Name(), ".") {
			bundles = append(bundles, Bundle{filepath.Join(dir, e.Name()), info.ModTime()})
		}
	}
	slices.SortStableFunc(bundles, func(a, b Bundle) int { return b.Imported.Compare(a.Imported) })
	return bundles, nil
}

// fromBundles looks afresh each time, so that a running controller finds what was just imported.
func (c *Cache) fromBundles(p release.Program, pinned string) (File, error) {
	bundles, err := Bundles(c.dir)
	if err != nil {
		return File{}, err
	}
	if len(bundles) == 0 {
		return File{}, errNoBundles
	}
	var unfit error
	for _, b := range bundles {
		switch file, err := c.fromDirectory(b.Dir, p, ""); {
		case isMissing(err):
		case err != nil:
			unfit = fmt.Errorf("the imported bundle %s is damaged, so import it again (%w)", b.ID(), err)
		case pinned == "" || file.Digest == pinned:
			return file, nil
		case unfit == nil:
			unfit = checkPin("the build in the imported bundle "+b.ID(), file.Digest, pinned)
		}
	}
	if unfit != nil {
		return File{}, unfit
	}
	return File{}, notImported(bundles, p)
}

func notImported(bundles []Bundle, p release.Program) error {
	if p.Name == release.NodeAgent {
		return fmt.Errorf("the imported bundles hold %s", holdings(bundles, release.Slipway, "the cke-node of Slipway"))
	}
	held, version := holdings(bundles, release.Kubernetes, "Kubernetes"), p.Version
	if c := p.Component(); c != release.Kubernetes {
		held, version = held+", with "+holdings(bundles, c, string(c)), "VERSION"
	}
	return fmt.Errorf("it is in no imported bundle; they hold %s. Run `ckecli bundle create --kubernetes-version %s --arch %s BUNDLE` "+
		"with this version of Slipway where the downloads can be reached (for an upgrade, name its first and last version), "+
		"then `ckecli bundle import BUNDLE` here. Or set kubernetes_version to a release that they hold", held, version, p.Arch)
}

// holdings is like "Kubernetes 1.34.3 for amd64, 1.35.4 for amd64".
func holdings(bundles []Bundle, c release.Component, title string) string {
	var held []string
	for _, b := range bundles {
		folders, _ := fs.Glob(os.DirFS(filepath.Join(b.Dir, string(c))), "*/*") // The pattern is well formed.
		for _, folder := range folders {
			held = append(held, strings.Replace(folder, "/", " for ", 1))
		}
	}
	if len(held) == 0 {
		return "no " + c.Programs()[0]
	}
	slices.Sort(held)
	return title + " " + strings.Join(slices.Compact(held), ", ")
}
