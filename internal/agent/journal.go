package agent

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	logLines     = 15
	logLineBytes = 500
	// childExited is the si_code of a process that no signal ended.
	childExited = 1
)

// neverRan means that systemd failed before the program began. It has exit statuses of its own for that.
func (p process) neverRan() bool {
	return p.Result == "resources" || p.Code == childExited && p.Status >= 200 && p.Status <= 245
}

func (p process) ending() string {
	switch {
	case p.Result == "resources":
		return "systemd lacked something that it needs"
	case p.Result == "oom-kill":
		return "out of memory"
	case p.Code == childExited:
		return fmt.Sprintf("exit status %d", p.Status)
	}
	return "killed by " + unix.SignalName(syscall.Signal(p.Status))
}

// failure adds the journal's evidence to a reason. If the process exited, its last words count even when they name no error.
func (m *machine) failure(ctx context.Context, name service.Name, since time.Time, reason string, exited bool) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, _ = m.run(ctx, "journalctl", "--sync") // At worst, the last lines are missed.
	since = since.Add(-100 * time.Millisecond)
	journal, err := m.run(ctx, "journalctl", "--unit="+name.Unit(), fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000),
		"--lines=3000", "--output=cat", "--no-pager", "--quiet")
	if err != nil {
		return &service.Failure{Service: name, Reason: reason, Log: []string{"the journal cannot be read: " + err.Error()}}
	}
	// Lines are chosen before secrets are hidden, since a variable's value may be a word that the choice goes by.
	lines, secrets := usefulLines(name, journal), m.userSecrets(name)
	telling := tellingLine(lines, exited)
	log := lines[max(0, len(lines)-logLines):]
	if telling != "" {
		reason += ": " + gist(redact.Hide(telling, secrets...))
		if !slices.Contains(log, telling) {
			log = append([]string{telling}, log[1:]...)
		}
	}
	failure := &service.Failure{Service: name, Reason: reason}
	for _, line := range log {
		failure.Log = append(failure.Log, shorten(redact.Hide(line, secrets...)))
	}
	return failure
}

var (
	// usageOrTrace matches usage texts, dumps of flags and stack traces, which bury the cause.
	usageOrTrace = regexp.MustCompile(`^\s|^-{1,2}\w|(?i:^usage\b)|(?i:flags:$)|^Available Commands:|^Use ".* --help"|\] FLAG: --|^goroutine \d+ |^created by |^[\w./*()-]+\(.*\)$`)
	managerNews  = regexp.MustCompile(`^(Starting|Started|Stopping|Stopped|Failed to start) (cke-|Slipway )`)
	managerFault = regexp.MustCompile(`^Failed (at step|to (load|set up|locate|execute|spawn|run|determine))`)

	// telling ranks what a line may say, most telling first.
	telling = []*regexp.Regexp{
		regexp.MustCompile(`unknown (shorthand )?flag|flag provided but not defined|invalid (argument|value) ".*" for |flag needs an argument|bad flag syntax`),
		regexp.MustCompile(`^Failed to (load|set up|locate|execute|determine)`),
		regexp.MustCompile(`^(panic|fatal error|Error|error|containerd|cke-node \w+): |^F\d{4} |"command failed"|"level":"(fatal|panic)"|level=fatal|^Failed at step`),
	}
	complaint = regexp.MustCompile(`^E\d{4} |"level":"error"|(?i:level=error|\berror\b|\bfailed\b|\bcannot\b|address already in use)`)

	logPrefix = regexp.MustCompile(`^[IWEF]\d{4} [\d:.]+ +\d+ [\w.-]+:\d+\] |^time="[^"]*" |"(ts|caller)":"[^"]*",|,"stacktrace":".*"`)
)

// usefulLines drops noise, and all but the last of lines that repeat.
func usefulLines(name service.Name, journal string) []string {
	var lines []string
	seen := map[string]bool{}
	for _, line := range slices.Backward(strings.Split(journal, "\n")) {
		line, fromManager := strings.CutPrefix(strings.TrimRight(line, " \r"), name.Unit()+": ")
		if line == "" || fromManager && !managerFault.MatchString(line) || managerNews.MatchString(line) || usageOrTrace.MatchString(line) {
			continue
		}
		if key := logPrefix.ReplaceAllString(line, ""); !seen[key] {
			seen[key] = true
			lines = append(lines, line)
		}
	}
	slices.Reverse(lines)
	return lines
}

func tellingLine(lines []string, exited bool) string {
	for _, pattern := range append(slices.Clone(telling), complaint) {
		for _, line := range slices.Backward(lines) {
			if pattern.MatchString(line) {
				return line
			}
		}
	}
	if exited && len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

// gist leaves out times and source positions.
func gist(line string) string {
	return shorten(strings.TrimPrefix(logPrefix.ReplaceAllString(line, ""), "Error: "))
}

func shorten(line string) string {
	if len(line) > logLineBytes {
		line = line[:logLineBytes] + "..."
	}
	return strings.Map(func(r rune) rune {
		if r < ' ' || r == 0x7f {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(line, ""))
}
