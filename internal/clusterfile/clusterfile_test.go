package clusterfile

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/internal/yamlfile"
)

// minimal ends inside its node, on line 6.
const minimal = `name: test
service_subnet: 10.96.0.0/16
nodes:
- address: 192.0.2.1
  user: ops
  control_plane: true
`

// kubeletConfig ends inside the config, on line 11.
const kubeletConfig = minimal + `options:
  kubelet:
    config:
      apiVersion: kubelet.config.k8s.io/v1beta1
      kind: KubeletConfiguration
`

func mustParse(t *testing.T, text string) *slipway.Cluster {
	t.Helper()
	c, warnings, err := Parse("f", []byte(text))
	if err != nil || len(warnings) > 0 {
		t.Fatalf("error %v, warnings %v", err, warnings)
	}
	return c
}

func TestFormsOfOneFile(t *testing.T) {
	const clean = minimal + `  labels: {a: "1.10", b: "yes", c: "007", d: ""}
kubernetes_version: "1.35"
options:
  etcd:
    extra_binds: [{source: /a, destination: /b}]
    extra_files:
    - path: /f
      mode: "0644"
      content: |
        é😀
`
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	want := mustParse(t, clean)
	if file := want.Options.Etcd.ExtraFiles[0]; file.Content != "é😀\n" || file.FileMode() != 0o644 {
		t.Fatalf("got %+v", file)
	}
	for name, text := range map[string]string{
		"CRLF":           crlf,
		"BOM":            "\ufeff" + clean,
		"UTF-16LE":       testkit.UTF16(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16BE":       testkit.UTF16(binary.BigEndian, "\ufeff"+clean),
		"UTF-16, no BOM": testkit.UTF16(binary.LittleEndian, clean),
		"markers":        "---\n# nothing\n---\n" + clean + "...\n---\n",
		"key case":       strings.NewReplacer("name:", "Name:", "control_plane", "CONTROL_PLANE").Replace(clean),
		"unquoted":       strings.ReplaceAll(clean, `"`, ""),
		"v and yes":      strings.NewReplacer(`"1.35"`, "v1.35", "true", "yes").Replace(clean),
		"final slash":    strings.Replace(clean, "/a,", "/a/,", 1),
		"merge keys": "x-a: &a {User: ops, address: 192.0.2.9}\nspare: &b {<<: *a, user: root, control_plane: true}\n" +
			strings.Replace(clean, "  user: ops\n  control_plane: true\n", "  <<: [*a, *b]\n", 1),
		"JSON": "{\n\t" + `"name":"test","service_subnet":"10.96.0.0\/16","kubernetes_version":1.35,"ssh":null,
			"nodes":[{"address":"192.0.2.1","user":"ops","control_plane":true,"labels":{"a":1.10,"b":"yes","c":"007","d":""}}],
			"options":{"etcd":{"extra_binds":[{"source":"/a","destination":"/b"}],
			"extra_files":[{"path":"/f","mode":"0644","content":"\u00e9\ud83d\ude00\n"}]}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, mustParse(t, text)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func aliasBomb(merge bool) string {
	text, format := "a0: &a0 {k: v}\n", "a%d: &a%[1]d [%s]\n"
	if merge {
		format = "a%d: &a%[1]d {<<: [%s]}\n"
	}
	for i := 1; i < 15; i++ {
		text += fmt.Sprintf(format, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return text
}

// wantLines checks that the lines of got start with those of want, and are as many.
func wantLines(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wanted := strings.Split(got, "\n"), strings.Split(want, "\n")
	same := len(gotLines) == len(wanted)
	for i := 0; same && i < len(wanted); i++ {
		same = strings.HasPrefix(gotLines[i], wanted[i])
	}
	if !same {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestErrors(t *testing.T) {
	for name, tc := range map[string]struct{ text, want string }{
		"types and rules together": {minimal + "- address: [a]\n- {address: 192.0.2, user: ops}\nssh: {port: ssh}\ndns_servers: 192.0.2.53\n",
			"f:7: nodes[1].address: must be a text\nf:7: nodes[1].user: is required\nf:8: nodes[2].address: \"192.0.2\" is not\n" +
				"f:9: ssh.port: must be a whole number\nf:10: dns_servers: must be a list"},
		"config types": {kubeletConfig + "      maxPods: 1.5\n      syncFrequency: 5\n      systemReserved: {cpu: 1}\n      port: 4294967296\n",
			"f:12: options.kubelet.config.maxPods: must be a whole\nf:13: options.kubelet.config.syncFrequency: must be a duration\n" +
				"f:14: options.kubelet.config.systemReserved[cpu]: must be a text\nf:15: options.kubelet.config.port: is out of range"},
		"config as text":     {minimal + "options: {kubelet: {config: a}}", "f:7: options.kubelet.config: must be a mapping"},
		"label with dots":    {minimal + "  labels:\n    example.com/a: a b\n", "f:8: nodes[0].labels[example.com/a]: "},
		"duplicate key":      {minimal + "NAME: b", "f:7: name: duplicate key; it is first set on line 1"},
		"duplicate label":    {minimal + "  labels: {a: b, A: b, a: c}", "f:7: nodes[0].labels[a]: duplicate key"},
		"duplicate name":     {minimal + "  hostname: a\n- {address: 192.0.2.2, user: ops, hostname: A}", "f:8: nodes[1].hostname: \"A\" must\nf:8: nodes[1].hostname: \"a\" is already"},
		"empty item":         {minimal + "-\n", "f:7: nodes[1]: the item is empty"},
		"octal or decimal":   {minimal + "ssh: {port: 022}", "f:7: ssh.port: a leading zero"},
		"bad boolean":        {minimal + "taint_control_plane: 1", "f:7: taint_control_plane: must be true or false"},
		"tag":                {minimal + "  hostname: !env HOST", "f:7: nodes[0].hostname: the tag \"!env\""},
		"merge of a text":    {minimal + "<<: a", "f:7: <<: only a mapping"},
		"line in JSON":       {"{\n\"name\": \"a\",\n\"nodes\": 1,\n\"service_subnet\": \"x\"}", "f:3: nodes: must be a list\nf:4: service_subnet: "},
		"empty":              {"# nothing\n", "f: the file is empty"},
		"a list":             {"- a", "f:1: the file must be a mapping"},
		"two documents":      {minimal + "---\n" + minimal, "f:7: a second YAML document"},
		"tab":                {"a:\n\tb: c", "f:2: not valid YAML: found character that cannot start any token; indent with spaces"},
		"Markdown":           {"```yaml\n" + minimal + "```", "f:1: not valid YAML: remove the ```"},
		"no-break space":     {"a:\u00a0b\nc: d", "f:2: not valid YAML: mapping values are not allowed in this context; a colon"},
		"Latin-1":            {minimal + "# caf\xe9", "f:7: this line is not UTF-8"},
		"half a character":   {"\xff\xfea", "f: the file is UTF-16 but"},
		"too large":          {strings.Repeat("#", MaxSize+1), "f: the file is larger"},
		"too many entries":   {"a: [" + strings.Repeat("a,", yamlfile.MaxEntries), "f: the file has more than"},
		"too deep":           {"a: " + strings.Repeat("[", 65) + strings.Repeat("]", 65), "f:1: values are nested deeper"},
		"far too deep":       {"a: " + strings.Repeat("[", 100000), "f: values are nested deeper"},
		"too deep by alias":  {"a: &a " + strings.Repeat("[", 62) + strings.Repeat("]", 62) + "\nb: [[*a]]", "f:2: values are nested deeper"},
		"alias bomb":         {aliasBomb(false), "f:7: with its aliases expanded"},
		"merge bomb":         {aliasBomb(true), "f:7: with its aliases expanded"},
		"long text by alias": {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 17) + "]", "f:2: with its aliases expanded"},
		"alias cycle":        {"a: &a [*a]", "f:1: the alias *a is inside its own anchor"},
	} {
		t.Run(name, func(t *testing.T) {
			c, _, err := Parse("f", []byte(tc.text))
			if c != nil || err == nil {
				t.Fatalf("got %v, %v", c, err)
			}
			wantLines(t, err.Error(), tc.want)
		})
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		minimal + "  lables: &l {a: b}":         "f:7: nodes[0].lables: unknown key, ignored; did you mean labels?",
		minimal + "podNetwork: {}":              "f:7: podNetwork: unknown key, ignored; did you mean pod_network?",
		minimal + "colour: blue":                "f:7: colour: unknown key, ignored",
		minimal + `"a\nb": c`:                   `f:7: "a\nb": unknown key, ignored`,
		minimal + "pod_subnet: 10.0.0.0/8":      "f:7: pod_subnet: this key of an older CKE is ignored; use pod_network.subnet, or set the range in your CNI plugin",
		minimal + "options: {kube-apiserver: }": "f:7: options.kube-apiserver: unknown key, ignored; did you mean kube-api?",
		kubeletConfig + "      maxPod: 1": "f:12: options.kubelet.config.maxPod: unknown key, passed on as written: " +
			"the kubelet will ignore it or refuse to start; did you mean maxPods?",
		minimal + "- {address: 192.0.2.2, user: a, control_plane: on}": "f:3: nodes: 2 control planes survive no more failures than 1 would; use an odd number",
	} {
		_, warnings, err := Parse("f", []byte(text))
		if got := Problems(warnings).Error(); err != nil || got != want {
			t.Errorf("got %s (error %v)\nwant %s", got, err, want)
		}
	}
}

func TestConfigHoldsOnlyTheUsersKeys(t *testing.T) {
	c, _, err := Parse("f", []byte(kubeletConfig+"      MAXPODS: 0\n      future: [1, '1', no, 0.5, ~]\n      memoryThrottlingFactor: 0.9\n"))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"apiVersion":"kubelet.config.k8s.io/v1beta1","future":[1,"1",false,0.5,null],` +
		`"kind":"KubeletConfiguration","maxPods":0,"memoryThrottlingFactor":0.9}`
	if got := string(c.Options.Kubelet.Config); got != want {
		t.Errorf("got %s", got)
	}
}

func TestLoadResolvesPaths(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", "/home/ops")
	t.Chdir(filepath.Dir(dir))
	text := minimal + "ssh: {key_files: [~/.ssh/id, /id], known_hosts_files: [./hosts]}\nartifacts: {directory: a/b}\n"
	if err := os.WriteFile(filepath.Join(dir, "c.yml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, _, err := Load(filepath.Join(filepath.Base(dir), "c.yml"))
	if err != nil {
		t.Fatal(err)
	}
	got := []string{c.SSH.KeyFiles[0], c.SSH.KeyFiles[1], c.SSH.KnownHostsFiles[0], c.Artifacts.Directory}
	if diff := cmp.Diff([]string{"/home/ops/.ssh/id", "/id", dir + "/hosts", dir + "/a/b"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestExample(t *testing.T) {
	c, warnings, err := Load("../../cluster.yml.example")
	if err != nil || len(warnings) > 0 {
		t.Fatalf("error %v, warnings %v", err, warnings)
	}
	if len(c.ControlPlanes()) != 3 || len(c.Nodes) != 5 || c.PodNetwork == nil || !c.Options.Kubelet.InPlaceUpdate {
		t.Errorf("got %+v", c)
	}
}

func TestSharedLabelsAtScale(t *testing.T) {
	nodes := testkit.AtScale(t, 5000)
	var text strings.Builder
	text.WriteString(minimal + "  labels: &labels\n")
	for i := range 20 {
		fmt.Fprintf(&text, "    example.com/label-%d: value\n", i)
	}
	for i := 1; i < nodes; i++ {
		fmt.Fprintf(&text, "- {address: 198.18.%d.%d, hostname: n%d, user: ops, labels: *labels}\n", i/256, i%256, i)
	}
	if c := mustParse(t, text.String()); len(c.Nodes) != nodes || len(c.Nodes[nodes-1].Labels) != 20 {
		t.Errorf("got %d nodes", len(c.Nodes))
	}
}
