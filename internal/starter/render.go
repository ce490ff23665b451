package starter

import (
	"bytes"
	_ "embed" // for the template
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
)

//go:embed cluster.yml.tmpl
var layout string

func render(c *slipway.Cluster, schemaPath string) ([]byte, error) {
	file, err := template.New("cluster.yml").Funcs(template.FuncMap{"text": scalar}).Parse(layout)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = file.Execute(&text, struct {
		*slipway.Cluster
		SchemaPath string
	}{c, schemaPath})
	return text.Bytes(), err
}

// plain matches words, and IPv4 addresses and subnets.
var plain = regexp.MustCompile(`^([A-Za-z][\w.-]*|[0-9]+(\.[0-9]+){3}(/[0-9]+)?)$`)

// scalar quotes all that any YAML reader might take for more than a text. Go's escapes are all YAML's too.
func scalar(text string) string {
	if word := strings.ToLower(text); plain.MatchString(text) && word != "null" && !slices.Contains(clusterfile.BooleanWords(), word) {
		return text
	}
	return strconv.Quote(text)
}
