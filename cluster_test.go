package slipway

import (
	"encoding/json"
	"io/fs"
	"slices"
	"strings"
	"testing"
)

func TestArgs(t *testing.T) {
	for entry, want := range map[string][]string{
		``:                    nil,
		" --v \t2\n":          {"--v", "2"},
		`--x='a b'`:           {"--x=a b"},
		`--x="a 'b' \"c\""`:   {`--x=a 'b' "c"`},
		`a\ b '' ""`:          {"a b", "", ""},
		`'\n' "\n" \n "\\\$"`: {`\n`, `\n`, `n`, `\$`},
		"a\\\nb":              {"ab"},
		"$HOME %h ~ * #a;`b`": {"$HOME", "%h", "~", "*", "#a;`b`"},
		`é'ü'`:                {"éü"},
		`a 'b`:                {`a 'b`},
		`a b\`:                {`a b\`},
	} {
		if got := (ServiceParams{ExtraArgs: []string{entry}}).Args(); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", entry, got, want)
		}
	}
}

func TestAPIEndpoint(t *testing.T) {
	for endpoint, want := range map[string][2]string{
		"":                         {"", ""},
		"K8s.example.com":          {"https://k8s.example.com:6443", "k8s.example.com"},
		"192.0.2.9:443":            {"https://192.0.2.9:443", "192.0.2.9"},
		"https://example.com/":     {"https://example.com:6443", "example.com"},
		"https://example.com:8443": {"https://example.com:8443", "example.com"},
	} {
		c := validCluster()
		c.APIEndpoint = endpoint
		if got := [2]string{c.APIEndpointURL(), c.APIEndpointHost()}; got != want || c.Validate() != nil {
			t.Errorf("%q: got %q and error %v, want %q", endpoint, got, c.Validate(), want)
		}
	}
}

func TestFindNode(t *testing.T) {
	for query, want := range map[string]string{"CP1": "cp1", "192.0.2.1": "cp1", "192.0.2.2": "192.0.2.2", "": "", "cp2": ""} {
		if n, found := validCluster().FindNode(query); n.Name() != want || found != (want != "") {
			t.Errorf("%q: got %q, %t", query, n.Name(), found)
		}
	}
}

func TestFileModeAndCRISocket(t *testing.T) {
	for mode, want := range map[string]fs.FileMode{"": 0o600, "0644": 0o644, "755": 0o755, "0o640": 0o640} {
		if got := (ExtraFile{Mode: mode}).FileMode(); got != want {
			t.Errorf("%q: got %v", mode, got)
		}
	}
	for endpoint, want := range map[string]string{"": DefaultCRIEndpoint, "/a": "/a", "unix:///a": "/a"} {
		if got := (KubeletParams{CRIEndpoint: endpoint}).CRISocket(); got != want {
			t.Errorf("%q: got %q", endpoint, got)
		}
	}
}

func TestComponentConfigKeepsTheUsersKeys(t *testing.T) {
	var c Cluster
	if got := c.ClusterDomain(); got != "cluster.local" {
		t.Errorf("default domain: %q", got)
	}
	given := `{"z": {"b": 0, "a": 9007199254740993}, "clusterDomain": "example.org"}`
	if err := json.Unmarshal([]byte(given), &c.Options.Kubelet.Config); err != nil {
		t.Fatal(err)
	}
	if got := string(c.Options.Kubelet.Config); got != `{"clusterDomain":"example.org","z":{"a":9007199254740993,"b":0}}` {
		t.Errorf("got %s", got)
	}
	if got := c.ClusterDomain(); got != "example.org" {
		t.Errorf("domain: %q", got)
	}
}

func TestConstraints(t *testing.T) {
	c := DefaultConstraints()
	if err := c.Check(validCluster()); err != nil {
		t.Error(err)
	}
	for name, value := range map[string]int{"unknown": 1, "control-plane-count": 0, "minimum-workers-rate": 101} {
		if err := c.Set(name, value); err == nil || *c != *DefaultConstraints() {
			t.Errorf("%s=%d: error %v, constraints %+v", name, value, err, c)
		}
	}
	want := `{"control-plane-count":3,"minimum-workers-rate":4,"maximum-unreachable-nodes-for-reboot":5,` +
		`"maximum-repair-queue-entries":6,"wait-seconds-to-repair-rebooting":7}`
	var values map[string]int
	if err := json.Unmarshal([]byte(want), &values); err != nil {
		t.Fatal(err)
	}
	for name, value := range values {
		if err := c.Set(name, value); err != nil {
			t.Error(err)
		}
	}
	if got, _ := json.Marshal(c); string(got) != want {
		t.Errorf("got %s", got)
	}
	if err := c.Check(validCluster()); err == nil || !strings.Contains(err.Error(), "constraints set control-plane-count 1") {
		t.Errorf("got %v", err)
	}
}
