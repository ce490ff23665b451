package clusterfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/slipway-k8s/slipway"
)

// Problem is an error or a warning about one place in a file.
type Problem struct {
	File string
	// Line starts at 1, and is 0 for a problem of the whole file.
	Line int
	// Field is a path such as nodes[3].address, or empty.
	Field   string
	Message string
}

// String returns the problem on one line, as "file:line: field: message".
func (p Problem) String() string {
	text := p.File
	if p.Line > 0 {
		text += ":" + strconv.Itoa(p.Line)
	}
	if strings.ContainsFunc(p.Field, func(r rune) bool { return !unicode.IsPrint(r) }) {
		text += ": " + strconv.Quote(p.Field)
	} else if p.Field != "" {
		text += ": " + p.Field
	}
	return text + ": " + p.Message
}

// Problems is the error of a file that cannot be used. It prints one problem a line.
type Problems []Problem

func (problems Problems) Error() string {
	lines := make([]string, len(problems))
	for i, p := range problems {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// fatalf makes a problem that ends the reading at once.
func fatalf(line int, format string, args ...any) *Problem {
	return &Problem{Line: line, Message: fmt.Sprintf(format, args...)}
}

func byLine(problems []Problem) []Problem {
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return problems
}

// locate gives each error the line of its field or, for a missing field, of the
// nearest one around it. It drops errors that only follow from an unreadable value.
func (d *decoder) locate(errs []slipway.FieldError) []Problem {
	var problems []Problem
	for _, e := range errs {
		path := e.Path
		for d.lines[path] == 0 && path != "" {
			path = path[:max(0, strings.LastIndexAny(path[:min(len(path), maxPathLength)], ".["))]
		}
		if !d.unreadable[path] {
			problems = append(problems, Problem{File: d.file, Line: d.lines[path], Field: e.Path, Message: e.Message})
		}
	}
	return problems
}
