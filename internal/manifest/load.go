package manifest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Load is Parse for a file, for Stdin, or for the .yaml, .yml and .json files in a folder and below it.
// In a folder it follows links, and skips names that begin with a dot.
func Load(path string, stdin io.Reader) ([]Document, error) {
	if path != Stdin {
		documents, _, err := LoadFolder(path)
		return documents, err
	}
	r := reader{room: MaxSize}
	r.read("standard input", stdin)
	return r.documents, JoinProblems(r.problems)
}

// maxProblems is how many problems of one input are spelt out.
const maxProblems = 50

// JoinProblems is errors.Join for the first problems, with a count of the rest.
func JoinProblems(problems []error) error {
	if len(problems) <= maxProblems {
		return errors.Join(problems...)
	}
	return fmt.Errorf("%w\nand %d more, of %d problems in all", errors.Join(problems[:maxProblems]...), len(problems)-maxProblems, len(problems))
}

// LoadFolder is Load for a path, and also names the files that have no bytes.
func LoadFolder(path string) (documents []Document, empty []string, err error) {
	r := reader{room: MaxSize}
	r.walk(path, true, map[string]bool{})
	return r.documents, r.empty, JoinProblems(r.problems)
}

func (r *reader) read(name string, from io.Reader) {
	data, err := io.ReadAll(io.LimitReader(from, int64(r.room)+1))
	if err != nil {
		r.problems = append(r.problems, fmt.Errorf("read %s: %w", name, err))
		return
	}
	if len(data) == 0 {
		r.empty = append(r.empty, name)
	}
	r.parse(name, data)
}

// walk reads whatever was named, and below that only manifests. visited keeps links from leading to anything twice.
func (r *reader) walk(path string, named bool, visited map[string]bool) {
	info, err := os.Stat(path)
	switch {
	case r.room < 0:
		return
	case err != nil:
		// A broken link may have stood for a folder of manifests.
		r.problems = append(r.problems, err)
		return
	case !named && !info.IsDir() && (!info.Mode().IsRegular() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))):
		return
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		if target, _ = filepath.Abs(target); visited[target] {
			return
		}
		visited[target] = true
	}
	if !info.IsDir() {
		r.readFile(path)
		return
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		r.problems = append(r.problems, err)
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			r.walk(filepath.Join(path, entry.Name()), false, visited)
		}
	}
}

func (r *reader) readFile(path string) {
	file, err := os.Open(path)
	if err != nil {
		r.problems = append(r.problems, err)
		return
	}
	defer func() { _ = file.Close() }()
	r.read(path, file)
}
