package upcheck

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// probeLimit is for a program that is first read from a slow disk. A probe takes about a tenth of a second.
	probeLimit = time.Minute
	// lastFlag is one that no program knows. A program that complains of it has taken all the flags before it.
	lastFlag = "--slipway-last-flag"
)

// program asks one executable what it thinks of arguments.
type program struct {
	path string
	// answers holds the complaints so far, by arguments.
	answers map[string]string
}

// refusal is a setting with the program's own words about it.
type refusal struct {
	setting
	reason string
}

// complaint returns why the program refuses the arguments, or "". With --version first, it ends even if it takes them all.
func (p *program) complaint(ctx context.Context, args ...string) (string, error) {
	key := strings.Join(args, "\x00")
	if answer, asked := p.answers[key]; asked {
		return answer, nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, p.path, append([]string{"--version"}, args...)...)
	// etcd reads flags from the environment too.
	cmd.Env, cmd.Stderr, cmd.WaitDelay = []string{}, &stderr, time.Second
	var answer string
	var exit *exec.ExitError
	if err := cmd.Run(); errors.As(err, &exit) && exit.Exited() && stderr.Len() > 0 {
		answer = reasonIn(stderr.String())
	} else if err != nil {
		return "", fmt.Errorf("run %s: %w", p.path, err)
	}
	p.answers[key] = answer
	return answer, nil
}

var (
	cobraError  = regexp.MustCompile(`(?m)^Error: (.*)`)
	loggedError = regexp.MustCompile(`(?:"command failed" err=|"error":)("(?:[^"\\]|\\.)*")`)
	deprecation = regexp.MustCompile(`(?m)^Flag .* has been deprecated.*\n`)
)

// reasonIn picks the error out of the usage text and the warnings around it.
func reasonIn(stderr string) string {
	if m := loggedError.FindStringSubmatch(stderr); m != nil {
		if reason, err := strconv.Unquote(m[1]); err == nil {
			return strings.TrimPrefix(reason, "failed to parse kubelet flag: ")
		}
	}
	if m := cobraError.FindStringSubmatch(stderr); m != nil {
		return m[1]
	}
	first, _, _ := strings.Cut(strings.TrimSpace(deprecation.ReplaceAllString(stderr, "")), "\n")
	return first
}

// parse returns why the program cannot read the flags, or "". Unlike its help, that covers hidden and deprecated flags.
func (p *program) parse(ctx context.Context, flags ...setting) (string, error) {
	// A flag that lacks its value swallows the first.
	reason, err := p.complaint(ctx, append(wordsOf(flags...), lastFlag, lastFlag)...)
	if strings.Contains(reason, strings.TrimLeft(lastFlag, "-")) {
		reason = ""
	}
	return reason, err
}

// refusedFlags finds every flag that the program does not know, or whose value it cannot read.
func (p *program) refusedFlags(ctx context.Context, flags []setting) (refused []refusal, err error) {
	if reason, err := p.parse(ctx, flags...); reason == "" {
		return nil, err
	}
	for _, f := range flags {
		reason, err := p.parse(ctx, f)
		if err != nil {
			return nil, err
		}
		if reason != "" && (!f.masked || !strings.HasPrefix(reason, "invalid ")) {
			refused = append(refused, refusal{f, reason})
		}
	}
	return refused, nil
}

// refusedGates finds the feature gates that are gone, locked to the other value, or at odds with others. It is for the
// programs of the control plane, which set their gates before they print their version.
func (p *program) refusedGates(ctx context.Context, u usage) (refused []refusal, err error) {
	// These flags decide which gates exist.
	var emulation []setting
	for _, f := range u.flags {
		if f.is("emulated-version", "min-compatibility-version") {
			f.words = []string{"--" + strings.TrimLeft(f.name, "-") + "=" + f.value()}
			emulation = append(emulation, f)
		}
	}
	try := func(gates ...setting) (string, error) {
		return p.complaint(ctx, wordsOf(slices.Concat(emulation, gates)...)...)
	}
	if reason, err := try(u.gates...); reason == "" {
		return nil, err
	}
	if reason, err := try(); reason != "" && len(emulation) > 0 {
		return []refusal{{emulation[0], reason}}, err
	}
	var rest []setting
	for _, g := range u.gates {
		switch reason, err := try(g); {
		case err != nil:
			return nil, err
		case reason == "" || strings.Contains(reason, "depends on"): // Another of the gates may supply what it needs.
			rest = append(rest, g)
		default:
			refused = append(refused, refusal{g, reason})
		}
	}
	reason, err := try(rest...)
	if reason != "" && len(rest) > 0 {
		named := slices.IndexFunc(rest, func(g setting) bool { return strings.Contains(reason, strings.TrimPrefix(g.name, "kube:")) })
		refused = append(refused, refusal{rest[max(named, 0)], reason})
	}
	return refused, err
}

// open makes sure that the program runs here at all, so that no other failure passes for a refusal.
// A file that may not be executed, as a plain download leaves it, is copied into the folder that scratch makes.
func open(ctx context.Context, path string, scratch func() (string, error)) (*program, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(path); err != nil {
		dir, err := scratch()
		if err != nil {
			return nil, err
		}
		if path, err = executableCopy(path, dir); err != nil {
			return nil, err
		}
	}
	p := &program{path: path, answers: map[string]string{}}
	reason, err := p.complaint(ctx)
	if reason != "" {
		err = fmt.Errorf("run %s: %s", path, reason)
	}
	return p, err
}

func executableCopy(path, dir string) (string, error) {
	from, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = from.Close() }()
	to, err := os.CreateTemp(dir, filepath.Base(path)+"-")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(to, from)
	return to.Name(), errors.Join(err, to.Chmod(0o700), to.Close())
}
