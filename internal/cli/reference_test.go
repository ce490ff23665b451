package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// documentedCommands returns the flags of each command in the reference's tables. A row may stand for several, as `a b\|c` does.
func documentedCommands(page string) map[string][]string {
	table := regexp.MustCompile(`(?m)^\| Command \| Flags \| Does \|\n.*\n((?:\|.*\n)+)`)
	row := regexp.MustCompile("(?m)^\\| \\[?`((?:[a-z][a-z0-9-]* )*)([a-z][a-z0-9|\\\\-]*)[^`]*`[^|]*\\|([^|]*)\\|")
	code := regexp.MustCompile("`([^`]+)`")
	commands := map[string][]string{}
	for _, rows := range table.FindAllStringSubmatch(page, -1) {
		for _, cells := range row.FindAllStringSubmatch(rows[1], -1) {
			var flags []string
			for _, flag := range code.FindAllStringSubmatch(cells[3], -1) {
				flags = append(flags, flag[1])
			}
			slices.Sort(flags)
			for name := range strings.SplitSeq(cells[2], `\|`) {
				commands["ckecli "+cells[1]+name] = flags
			}
		}
	}
	return commands
}

func visibleFlags(set *pflag.FlagSet) (flags []string) {
	set.VisitAll(func(f *pflag.Flag) {
		switch {
		case f.Hidden:
		case f.Shorthand != "":
			flags = append(flags, "-"+f.Shorthand+", --"+f.Name)
		default:
			flags = append(flags, "--"+f.Name)
		}
	})
	slices.Sort(flags)
	return flags
}

func TestReferenceHasEveryCommandAndFlag(t *testing.T) {
	const path = "docs/ckecli.md"
	page, err := os.ReadFile("../../" + path)
	testkit.Must(t, err)
	documented, root := documentedCommands(string(page)), Command()

	var visit func(*cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, c := range parent.Commands() {
			if c.Hidden {
				continue
			}
			flags := visibleFlags(c.LocalFlags())
			listed, found := documented[c.CommandPath()]
			delete(documented, c.CommandPath())
			if isGroup := c.HasSubCommands() && len(flags) == 0; !found && !isGroup {
				t.Errorf("%s has no row for `%s`", path, c.CommandPath())
			} else if !slices.Equal(listed, flags) {
				t.Errorf("%s gives `%s` the flags %q, and it has %q", path, c.CommandPath(), listed, flags)
			}
			visit(c)
		}
	}
	visit(root)
	for name := range documented {
		t.Errorf("%s has a row for `%s`, which is no command", path, name)
	}

	_, rest, _ := strings.Cut(string(page), "\n## All commands\n")
	section, _, _ := strings.Cut(rest, "\n## ")
	for _, flag := range visibleFlags(root.PersistentFlags()) {
		if !strings.Contains(section, "`"+flag) {
			t.Errorf("%s lacks %s under All commands", path, flag)
		}
	}
}
