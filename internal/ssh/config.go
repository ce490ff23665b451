package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	defaultConfigFile = "~/.ssh/config"
	maxIncludeDepth   = 16
)

// hostConfig is what ssh_config files say of one host. github.com/kevinburke/ssh_config will not do:
// it refuses a whole file for a Match block about another host, and hides the order of included lines.
type hostConfig struct {
	alias string
	// settings holds the lines that apply or may apply, in order, by keyword in lower case.
	settings map[string][]setting
	// err is the first doubt about a setting that was asked for.
	err error
}

type setting struct {
	keyword, value string
	// at is FILE:LINE, and doubt the same for a Match line above that cannot be judged.
	at, doubt string
}

// A scope says whether the lines of a block apply.
type scope struct {
	skip  bool
	doubt string
}

func readConfig(listed []string, alias string) (*hostConfig, error) {
	c := &hostConfig{alias: alias, settings: map[string][]setting{}}
	paths := listed
	if len(listed) == 0 {
		paths = []string{defaultConfigFile}
	}
	for _, path := range paths {
		base := ExpandHome("~/.ssh")
		if strings.HasPrefix(path, "/etc/ssh/") {
			base = "/etc/ssh"
		}
		err := c.read(ExpandHome(path), base, scope{}, 0)
		if err != nil && (len(listed) > 0 || !errors.Is(err, fs.ErrNotExist)) {
			return nil, fmt.Errorf("read ssh_config: %w; mend that file, or list others in ssh.config_files", err)
		}
	}
	return c, nil
}

var (
	configLine = regexp.MustCompile(`^\s*([A-Za-z0-9]+)(?:\s*=\s*|\s+)(.*)$`)
	configWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\\ |\S)+`)
	quoted     = regexp.MustCompile(`"([^"]*)"|'([^']*)'|\\( )`)
)

// splitLine returns no words for a line that sets nothing.
func splitLine(line string) (keyword string, words []string) {
	parts := configLine.FindStringSubmatch(line)
	if parts == nil {
		return "", nil
	}
	for _, word := range configWord.FindAllString(parts[2], -1) {
		if word[0] == '#' {
			break
		}
		words = append(words, quoted.ReplaceAllString(word, "$1$2$3"))
	}
	return parts[1], words
}

// read takes in one file. base is where the relative paths of Include start.
func (c *hostConfig) read(path, base string, outer scope, depth int) error {
	data, err := readFile(path, 4<<20)
	if err != nil {
		return err
	}
	block := outer
	for i, line := range strings.Split(string(data), "\n") {
		keyword, words := splitLine(line)
		if len(words) == 0 {
			continue
		}
		at := fmt.Sprintf("%s:%d", path, i+1)
		switch key := strings.ToLower(keyword); {
		case key == "host":
			block = scope{skip: !covers(words, c.alias), doubt: outer.doubt}
		case key == "match":
			block = c.match(words, at)
			block.doubt = cmp.Or(block.doubt, outer.doubt)
		case block.skip:
		case key == "include":
			if depth == maxIncludeDepth {
				return fmt.Errorf("%s: Include goes round in a circle", at)
			}
			if err := c.include(words, base, block, depth+1); err != nil {
				return err
			}
		default:
			if key == "proxycommand" {
				key = "proxyjump" // Whichever comes first shuts out the other.
			}
			c.settings[key] = append(c.settings[key], setting{keyword, words[0], at, block.doubt})
		}
	}
	return nil
}

func (c *hostConfig) include(patterns []string, base string, block scope, depth int) error {
	for _, pattern := range patterns {
		if pattern = ExpandHome(pattern); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(base, pattern)
		}
		paths, err := filepath.Glob(pattern)
		if err != nil {
			return fmt.Errorf("include %s: %w", pattern, err)
		}
		for _, path := range paths {
			hidden := strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
			if info, err := os.Stat(path); hidden || err == nil && info.IsDir() {
				continue
			}
			if err := c.read(path, base, block, depth); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// match judges the criteria all, host and originalhost. Any other leaves a doubt, unless those rule the block out.
func (c *hostConfig) match(words []string, at string) (block scope) {
	for ; len(words) > 0; words = words[1:] {
		criterion, negated := strings.CutPrefix(strings.ToLower(words[0]), "!")
		criterion, patterns, joined := strings.Cut(criterion, "=")
		if !joined && len(words) > 1 && !slices.Contains([]string{"all", "final", "canonical"}, criterion) {
			words = words[1:]
			patterns = words[0]
		}
		name := c.alias
		switch criterion {
		case "all":
			patterns = "*"
		case "originalhost":
		case "host":
			if set := c.settings["hostname"]; len(set) > 0 {
				name = strings.ReplaceAll(set[0].value, "%h", c.alias)
			}
		default:
			block.doubt = at
			continue
		}
		if covers(strings.Split(patterns, ","), name) == negated {
			return scope{skip: true}
		}
	}
	return block
}

func covers(patterns []string, name string) bool {
	return entry{hosts: patterns}.covers(strings.ToLower(name))
}

// first returns the setting that holds, which is empty if there is none.
func (c *hostConfig) first(key string) setting {
	set := c.settings[key]
	if len(set) == 0 {
		return setting{}
	}
	return c.certain(set[0])
}

func (c *hostConfig) certain(s setting) setting {
	if s.doubt != "" {
		c.fail(s, "depends on the Match at %s, and only all, host and originalhost can be judged: move it to a Host block", s.doubt)
	}
	return s
}

func (c *hostConfig) fail(s setting, format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("%s: %s %s, or list other files in ssh.config_files (/dev/null for none)", s.at, s.keyword, fmt.Sprintf(format, args...))
	}
}
