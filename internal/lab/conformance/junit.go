package conformance

import (
	"cmp"
	"encoding/xml"
	"math"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
)

const junitFile = "junit.xml"

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Seconds  float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
}

// writeJUnit reports every test, over all runs. The suite's own report knows only one batch.
func (r *results) writeJUnit(path string, all []string) error {
	suite := junitSuite{Name: "Kubernetes " + KubernetesVersion + " conformance", Tests: len(all)}
	for _, name := range all {
		o := r.of(name)
		c := junitCase{Name: name, Class: suite.Name, Seconds: o.Seconds}
		switch o.State {
		case failed:
			c.Failure = &junitMessage{cmp.Or(o.Message, "the run was cut off before it gave the cause")}
			suite.Failures++
		case skipped, notRun:
			c.Skipped = &junitMessage{cmp.Or(o.Message, "not run")}
			suite.Skipped++
		}
		suite.Seconds = math.Round((suite.Seconds+o.Seconds)*1000) / 1000
		suite.Cases = append(suite.Cases, c)
	}
	data, err := xml.MarshalIndent(suite, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append([]byte(xml.Header), data...), 0o644)
}
