// Package metrics reads what the daemon prints at /metrics. A series that is needed and missing is an error,
// since as a zero it would meet most targets.
package metrics

import (
	"fmt"
	"strconv"
	"strings"
)

// Values has each series under its name and labels, as they were printed.
type Values map[string]float64

// Parse fails unless the text has all the needed series.
func Parse(text []byte, needed ...string) (Values, error) {
	values := Values{}
	for line := range strings.Lines(string(text)) {
		// A label may hold spaces.
		if cut := strings.LastIndexByte(line, ' '); cut > 0 && line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			if err != nil {
				return nil, fmt.Errorf("/metrics has the line %q: %w", line, err)
			}
			values[line[:cut]] = value
		}
	}
	for _, series := range needed {
		if _, found := values[series]; !found {
			return nil, fmt.Errorf("%s is missing in /metrics", series)
		}
	}
	return values, nil
}
