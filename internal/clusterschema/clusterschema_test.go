package clusterschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/hostlist"
	"github.com/slipway-k8s/slipway/internal/starter"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

var compiled = sync.OnceValues(func() (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(JSON))
	compiler := jsonschema.NewCompiler()
	if err := errors.Join(err, compiler.AddResource("cluster.schema.json", document)); err != nil {
		return nil, err
	}
	return compiler.Compile("cluster.schema.json")
})

// check reads a file in YAML 1.2, as an editor does.
func check(t *testing.T, text []byte) error {
	t.Helper()
	schema, err := compiled()
	testkit.Must(t, err)
	var tree any
	testkit.Must(t, yaml.Unmarshal(text, &tree))
	encoded, err := json.Marshal(tree)
	testkit.Must(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	testkit.Must(t, err)
	return schema.Validate(document)
}

// load reads a cluster file or else a template, and returns the keys that it does not know.
func load(text []byte) (c *slipway.Cluster, unknown []string) {
	c, warnings, err := clusterfile.Parse("f", text)
	if err != nil {
		c, warnings, _ = clusterfile.ParseTemplate("f", text)
	}
	for _, w := range warnings {
		if strings.HasPrefix(w.Message, "unknown key") {
			unknown = append(unknown, w.Field[strings.LastIndex(w.Field, ".")+1:])
		}
	}
	return c, unknown
}

// agree wants the schema to mark the keys that the loader warns of and no more, and to pass the file as `cluster get` prints it.
func agree(t *testing.T, name string, text []byte) (valid bool) {
	t.Helper()
	c, unknown := load(text)
	if c == nil {
		return false
	}
	if err := check(t, text); unknown != nil {
		for _, key := range unknown {
			testkit.WantError(t, err, "'"+key+"'")
		}
		for line := range strings.Lines(err.Error()) {
			if strings.Contains(line, "- at ") && !strings.Contains(line, "additional properties") && !strings.Contains(line, "validation failed") {
				t.Errorf("%s: %s", name, line)
			}
		}
	} else if err != nil {
		t.Errorf("%s: %v", name, err)
	}
	printed, err := clusterfile.Marshal(c)
	testkit.Must(t, err)
	if _, unknown := load(printed); unknown == nil {
		if err := check(t, printed); err != nil {
			t.Errorf("%s, as printed: %v", name, err)
		}
	}
	return true
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	return text
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	testkit.Must(t, err)
	return paths
}

func TestExamplePasses(t *testing.T) {
	example := readFile(t, "../../cluster.yml.example")
	settings := regexp.MustCompile(`(?m)^( *)# ( *(- |[a-z][\w-]*:( |$)).*)$`)
	uncommented := bytes.Replace(settings.ReplaceAll(example, []byte("$1$2")), []byte("  directory: artifacts\n"), nil, 1) // It excludes the mirror.
	for _, text := range [][]byte{example, uncommented} {
		_, _, err := clusterfile.Parse("cluster.yml.example", text)
		testkit.Must(t, errors.Join(err, check(t, text)))
	}
}

func TestFilesInScriptsAndDocsPass(t *testing.T) {
	valid := 0
	try := func(name string, text []byte) {
		if agree(t, name, text) {
			valid++
		}
	}
	for _, path := range glob(t, "../cli/testdata/*.txtar") {
		for _, file := range txtar.Parse(readFile(t, path)).Files {
			try(path+": "+file.Name, file.Data)
		}
	}
	for _, path := range glob(t, "../../docs/*.md") {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(readFile(t, path), -1) {
			try(path, block[1])
			try(path, append([]byte(minimal), block[1]...))
		}
	}
	if t.Logf("%d valid files", valid); valid < 15 {
		t.Error("too few were found")
	}
}

func TestFilesOfCKEUsersPass(t *testing.T) {
	const folder = "../../../shared/inputs/cke-files/"
	if _, err := os.Stat(folder); err != nil {
		t.Skip("the samples from CKE in ../shared are absent")
	}
	// These fill in the placeholders, and mend what Slipway refuses.
	mend := strings.NewReplacer("__NODE1__", "192.0.2.1\n    control_plane: true", "__NODE", "192.0.2.", "__\n", "\n",
		"__RUNTIME_ENDPOINT__", "/run/cri.sock", "56.00/24", "56.0/24", "src1", "/src1", "target1", "/target1",
		"kubescheduler.config.k8s.io/v1beta1", "kubescheduler.config.k8s.io/v1", "kubescheduler.config.k8s.io/v1beta3", "kubescheduler.config.k8s.io/v1")
	for _, path := range append(glob(t, folder+"cluster/*"), glob(t, folder+"sabakan-template/*")...) {
		if text := []byte(mend.Replace(string(readFile(t, path)))); !agree(t, path, text) {
			_, _, err := clusterfile.Parse("f", text)
			t.Errorf("%s is not valid: %v", path, err)
		}
	}
}

func TestFirstFilesPass(t *testing.T) {
	for _, hosts := range []string{"192.0.2.1", "ops@[2001:db8::]:22 yes, 2001:db8::2", "192.0.2.1:22 a, 2001:db8::1 a"} {
		var list hostlist.List
		list.AddText("hosts", hosts)
		r := starter.Request{Name: "007", User: "null", KubernetesVersion: "v1.35", KeyFiles: []string{"~/key"}, SchemaPath: InstalledPath}
		var err error
		r.Hosts, err = list.Hosts()
		testkit.Must(t, err)
		file, err := starter.Make(r)
		testkit.Must(t, errors.Join(err, check(t, file.Text)))
	}
}

const minimal = `name: demo
service_subnet: 10.96.0.0/16
nodes:
- {address: 192.0.2.1, user: ops, control_plane: true}
`

func TestLooseSpellingsPass(t *testing.T) {
	for _, more := range []string{
		"x-node: &node {user: ops}\npod_network:\nkubernetes_version: 1.35\ntaint_control_plane: Yes",
		"- {address: '[2001:db8::1]', user: 1000, labels: {gpu: true, rack: 1.10}}",
		"- {address: 192.0.2.2, hostname: 007}\nssh: {config_files: [config], port: '22'}",
		"pod_subnet: 10.1.0.0/16\noptions: {kubelet: {domain: a, extra_files: [{path: /a, mode: 0644}]}}",
	} {
		text := minimal + more
		if strings.Contains(more, "db8") {
			text = strings.NewReplacer("10.96.0.0/16", "FD00:96::/112", "192.0.2.1", "2001:db8::2").Replace(text)
		}
		if !agree(t, more, []byte(text)) {
			t.Errorf("not valid:\n%s", text)
		}
	}
}

func TestMistakesFail(t *testing.T) {
	const kubelet = "options: {kubelet: {config: {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, "
	instead := func(old, text string) string { return strings.Replace(minimal, old, text, 1) }
	for text, want := range map[string]string{
		instead("name: demo", ""):                              "missing property 'name'",
		instead("demo", ""):                                    "'/name': got null",
		instead("/16", ""):                                     "'/service_subnet'",
		instead("true", "no"):                                  "'/nodes/0/control_plane'",
		instead("address: 192.0.2.1, ", ""):                    "missing property 'address'",
		instead("- {", "  {"):                                  "'/nodes': got object, want array",
		minimal + "- {user: ops}":                              "'/nodes/1': missing property 'address'",
		minimal + "- {address: 192.0.2.2}":                     "'/nodes/1': missing property 'user'",
		minimal + "- {address: node2, user: ops}":              "'/nodes/1/address'",
		minimal + "- {address: 192.0, user: ops}":              "'/nodes/1/address'",
		minimal + "- {address: '192.0.2.2:22', user: ops}":     "'/nodes/1/address'",
		minimal + "- ":                                         "'/nodes/1': got null",
		instead("user:", "hostname: CP1, user:"):               "'/nodes/0/hostname'",
		instead("user:", "controlplane: true, user:"):          "'controlplane' not allowed",
		instead("user:", "labels: [a], user:"):                 "'/nodes/0/labels': got array",
		instead("user:", "taints: [{key: a}], user:"):          "missing property 'effect'",
		minimal + "pod_netwrk: {}":                             "'pod_netwrk' not allowed",
		minimal + "pod_network: {}":                            "missing property 'subnet'",
		minimal + "kubernetes_version: latest":                 "'/kubernetes_version'",
		minimal + "taint_control_plane: maybe":                 "'/taint_control_plane'",
		minimal + "management_state: managed":                  "must be one of 'Managed'",
		minimal + "dns_servers: 192.0.2.53":                    "'/dns_servers': got string",
		minimal + "ssh: {port: ssh}":                           "'/ssh/port'",
		minimal + "ssh: {port: 65536}":                         "'/ssh/port': maximum",
		minimal + "certificates: {lifetime: 90}":               "'/certificates/lifetime'",
		minimal + "reboot: {max_concurrent_reboots: 0}":        "minimum",
		minimal + "options: {kube-apiserver: {}}":              "'kube-apiserver' not allowed",
		minimal + "options: {kubelet: {config: {maxPods: 1}}}": "missing properties 'apiVersion', 'kind'",
		minimal + kubelet + "maxPod: 1}}}":                     "'maxPod' not allowed",
		minimal + kubelet + "syncFrequency: 60}}}":             "syncFrequency': got number",
		minimal + kubelet + "kubeReserved: {cpu: 1}}}}":        "cpu': got number",
	} {
		if err := check(t, []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
		if c, unknown := load([]byte(text)); c != nil && unknown == nil {
			t.Errorf("the loader finds no mistake in:\n%s", text)
		}
	}
}

// eachVariant calls try with every value within tree replaced in turn by each of others.
func eachVariant(tree any, path string, others []any, try func(change string)) {
	vary := func(old any, path string, put func(any)) {
		for _, other := range others {
			put(other)
			try(fmt.Sprintf("%s = %#v", path, other))
		}
		put(old)
		eachVariant(old, path, others, try)
	}
	switch tree := tree.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			vary(tree[key], path+"."+key, func(v any) { tree[key] = v })
		}
	case []any:
		for i := range tree {
			vary(tree[i], fmt.Sprintf("%s[%d]", path, i), func(v any) { tree[i] = v })
		}
	}
}

func TestNothingValidIsMarked(t *testing.T) {
	others := []any{nil, "", "yes", "1", 0, 1.5, true, []any{}, map[string]any{}}
	var whole map[string]any
	testkit.Must(t, yaml.Unmarshal(readFile(t, "testdata/every-section.yml"), &whole))
	valid := 0
	for section := range whole {
		// Small files keep this quick.
		part, file := map[string]any{section: whole[section]}, map[string]any{}
		testkit.Must(t, yaml.Unmarshal([]byte(minimal), &file))
		eachVariant(part, "", others, func(change string) {
			file[section] = part[section]
			text, err := json.Marshal(file)
			testkit.Must(t, err)
			if _, _, err := clusterfile.Parse("f", text); err == nil {
				valid++
				if err := check(t, text); err != nil {
					t.Errorf("%s: %v", change, err)
				}
			}
		})
	}
	if t.Logf("%d valid variants", valid); valid < 300 || !agree(t, "the whole file", readFile(t, "testdata/every-section.yml")) {
		t.Error("every-section.yml is no longer valid")
	}
}
