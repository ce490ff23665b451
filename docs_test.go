package slipway

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

var (
	markdownFence   = regexp.MustCompile("(?s)```.*?```")
	markdownCode    = regexp.MustCompile("`[^`\n]*`")
	markdownLink    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchors    = regexp.MustCompile(`[^\pL\pN _-]`)
)

type markdownPage struct{ anchors, links []string }

// markdownPages reads the repository's pages, by path.
func markdownPages(t *testing.T) map[string]markdownPage {
	pages := map[string]markdownPage{}
	testkit.Must(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "vendor"}, path):
			return filepath.SkipDir
		case filepath.Ext(path) != ".md":
			return nil
		}
		text, err := os.ReadFile(path)
		pages[path] = parseMarkdown(string(text))
		return err
	}))
	return pages
}

// parseMarkdown makes anchors as GitHub does, and leaves out links to other sites.
func parseMarkdown(text string) (page markdownPage) {
	text = markdownFence.ReplaceAllString(text, "")
	for _, heading := range markdownHeading.FindAllStringSubmatch(text, -1) {
		words := notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), "")
		page.anchors = append(page.anchors, strings.ReplaceAll(words, " ", "-"))
	}
	for _, link := range markdownLink.FindAllStringSubmatch(markdownCode.ReplaceAllString(text, ""), -1) {
		if !strings.Contains(link[1], "://") {
			page.links = append(page.links, link[1])
		}
	}
	return page
}

func TestLinksInDocsLeadSomewhere(t *testing.T) {
	pages := markdownPages(t)
	for path, page := range pages {
		for _, link := range page.links {
			file, anchor, _ := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", path, link, err)
			} else if anchor != "" && !slices.Contains(pages[target].anchors, anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", path, link, target)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	paths, err := filepath.Glob("docs/*.md")
	testkit.Must(t, err)
	listed := markdownPages(t)["README.md"].links
	for _, path := range paths {
		if !slices.Contains(listed, path) {
			t.Errorf("README.md's table lacks %s", path)
		}
	}
}
