// Command manual fills a share folder with all that is generated from the programs themselves:
// the man pages, ckecli's completions, and the schema of cluster.yml. $SOURCE_DATE_EPOCH dates the pages.
package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/slipway-k8s/slipway/internal/cli"
)

// printed maps a file to the arguments with which ckecli prints it.
var printed = map[string][]string{
	"bash-completion/completions/ckecli":    {"completion", "bash"},
	"zsh/site-functions/_ckecli":            {"completion", "zsh"},
	"fish/vendor_completions.d/ckecli.fish": {"completion", "fish"},
	"slipway/cluster.schema.json":           {"schema"},
}

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "Usage: manual FOLDER VERSION")
		os.Exit(2)
	}
	if err := generate(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func generate(share, version string) error {
	for name, args := range printed {
		var text bytes.Buffer
		if code := cli.Run(args, os.Stdin, &text, os.Stderr); code != 0 {
			return fmt.Errorf("make %s: ckecli exited with %d", name, code)
		}
		if err := write(filepath.Join(share, name), text.Bytes()); err != nil {
			return err
		}
	}
	return writePages(filepath.Join(share, "man"), version)
}

func write(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
