package figure

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// Report prints each series once, then the checks as a table. It returns how many targets were missed.
func Report(w io.Writer, checks []Check) (missed int, err error) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	shown := map[string]bool{}
	for _, c := range checks {
		for _, s := range c.From {
			if line := s.String(); !shown[line] {
				shown[line] = true
				_, _ = fmt.Fprintln(table, line)
			}
		}
	}
	_, _ = fmt.Fprintln(table, "\nWORK\tMEASURED\tTARGET\tRESULT")
	for _, c := range checks {
		target, result := c.Target, "met"
		switch {
		case c.Missed:
			result = "MISSED"
			missed++
		case target == "":
			target, result = "none", "-"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", c.Work, amount(c.Measured, c.Unit), target, result)
	}
	return missed, table.Flush()
}
