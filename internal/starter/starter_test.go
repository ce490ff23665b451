package starter

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unicode"

	gocmp "github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/hostlist"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func makeFrom(text string, r Request) (File, error) {
	var list hostlist.List
	err := list.AddFile("f", strings.NewReader(text))
	if err == nil {
		r.Hosts, err = list.Hosts()
	}
	if err != nil {
		return File{}, err
	}
	r.Name, r.User = cmp.Or(r.Name, "demo"), cmp.Or(r.User, "ops")
	return Make(r)
}

func row(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "198.18.%d.%d\n", i/250, 1+i%250)
	}
	return text.String()
}

func TestSizes(t *testing.T) {
	for _, c := range []struct {
		hosts, asked, planes int
		tainted              bool
		pods                 string
	}{
		{1, 0, 1, false, "10.244.0.0/16"},
		{2, 0, 1, false, "10.244.0.0/16"},
		{3, 0, 3, false, "10.244.0.0/16"},
		{3, 1, 1, true, "10.244.0.0/16"},
		{5, 0, 3, false, "10.244.0.0/16"},
		{6, 0, 3, true, "10.244.0.0/16"},
		{49, 0, 3, true, "10.244.0.0/16"},
		{50, 0, 5, true, "10.244.0.0/16"},
		{128, 7, 7, true, "10.244.0.0/16"},
		{129, 0, 5, true, "10.244.0.0/15"},
		{hostlist.MaxHosts, 0, 5, true, "10.192.0.0/10"},
	} {
		file, err := makeFrom(row(c.hosts), Request{ControlPlanes: c.asked})
		testkit.Must(t, err)
		if got := file.Cluster; len(got.ControlPlanes()) != c.planes || got.TaintControlPlane != c.tainted || got.PodNetwork.Subnet != c.pods || file.Warnings != nil {
			t.Errorf("%+v: got %d, %t, %s and %q", c, len(got.ControlPlanes()), got.TaintControlPlane, got.PodNetwork.Subnet, file.Warnings)
		}
	}
}

func TestSubnets(t *testing.T) {
	const dual = "2001:db8::1 a\n192.0.2.1 a\n"
	for _, c := range []struct {
		hosts         string
		given         Request
		want, warning string
	}{
		{hosts: "192.168.1.1", want: "10.96.0.0/16 10.244.0.0/16"},
		{hosts: "10.0.0.1", want: "172.23.0.0/16 172.24.0.0/16"},
		{hosts: "10.96.0.1 10.244.9.9 10.245.0.1 172.16.0.1", want: "10.97.0.0/16 10.246.0.0/16"},
		{hosts: "10.0.0.1\n" + row(1100), want: "172.23.0.0/16 10.240.0.0/12"},
		{hosts: "192.0.2.1", given: Request{ServiceSubnet: "10.240.0.0/12"}, want: "10.240.0.0/12 10.0.0.0/16"},
		{hosts: "192.0.2.1", given: Request{PodSubnet: "10.0.0.0/8"}, want: "172.23.0.0/16 10.0.0.0/8"},
		{hosts: "2001:db8::1", want: "fd00:96::/112 fd00:244::/48"},
		{hosts: "fd00:96:0:7::1 fd00:244::1", want: "fd00:97::/112 fd00:245::/48"},
		{hosts: dual, want: "fd00:96::/112,10.96.0.0/16 fd00:244::/48,10.244.0.0/16"},
		{hosts: dual, given: Request{PodSubnet: "10.8.0.0/16, fd00:8::/56"}, want: "10.96.0.0/16,fd00:96::/112 10.8.0.0/16,fd00:8::/56"},
		{hosts: dual, given: Request{ServiceSubnet: "10.8.0.0/16"}, want: "10.8.0.0/16 10.244.0.0/16"},
		{hosts: dual + "192.0.2.2", want: "10.96.0.0/16 10.244.0.0/16", warning: "the cluster is IPv4 only, since 192.0.2.2 (f:3) has no address in the other family"},
	} {
		file, err := makeFrom(c.hosts, c.given)
		testkit.Must(t, err)
		if got := file.Cluster.ServiceSubnet + " " + file.Cluster.PodNetwork.Subnet; got != c.want || strings.Join(file.Warnings, "\n") != c.warning {
			t.Errorf("%.60q, %+v: got %s and %q, want %s", c.hosts, c.given, got, file.Warnings, c.want)
		}
	}
}

func TestMistakesNameTheirSource(t *testing.T) {
	var everywhere strings.Builder
	for i := range 256 {
		fmt.Fprintf(&everywhere, "10.%[1]d.0.1 172.%[1]d.0.1 100.%[1]d.0.1\n", i)
	}
	for _, c := range []struct {
		hosts string
		given Request
		want  string
	}{
		{"", Request{}, "the list has no hosts"},
		{row(2), Request{ControlPlanes: 3}, "--control-planes: 3 is not from 1 to 2"},
		{row(2), Request{Name: "a\nb"}, "--name: must not hold a line break"},
		{row(2), Request{Name: "\xff"}, `"\xff" is not UTF-8`},
		{row(2), Request{User: "-oProxyCommand"}, `--user: "-oProxyCommand" is not a login name`},
		{row(2), Request{KubernetesVersion: "1.20"}, "--kubernetes-version: 1.20 is not supported"},
		{row(2), Request{KeyFiles: []string{""}}, "--key-file: is required"},
		{row(2), Request{ServiceSubnet: "10.96.0.0"}, `--service-subnet: "10.96.0.0" is not a subnet`},
		{row(2), Request{PodSubnet: "10.8.0.0/24"}, "--pod-subnet: 10.8.0.0/24 is too small"},
		{row(1), Request{PodSubnet: "198.18.0.0/16"}, "f:1: 198.18.0.1 is inside pod_network.subnet"},
		{row(1), Request{PodSubnet: "fd00:8::/56"}, "f:1: 198.18.0.1 has no IPv6 address"},
		{"192.0.2.1\n-x@192.0.2.2", Request{}, `f:2: "-x" is not a login name`},
		{"192.0.2.1 my_node", Request{}, `f:1: "my_node" must be a DNS name`},
		{"224.0.0.1", Request{}, "f:1: 224.0.0.1 cannot be the address of one machine"},
		{"fe80::1%eth0", Request{}, `f:1: "fe80::1%eth0" holds on one link only`},
		{"192.0.2.1\n2001:db8::1", Request{}, "192.0.2.1 (f:1) is IPv4 and 2001:db8::1 (f:2) is IPv6"},
		{everywhere.String(), Request{}, "no private IPv4 subnet of /13 is clear of the hosts; choose one with --pod-subnet"},
	} {
		if _, err := makeFrom(c.hosts, c.given); err == nil || !strings.HasPrefix(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.60q, %+v: got %v, want one line with %q", c.hosts, c.given, err, c.want)
		}
	}
}

func TestEditorsArePointedAtTheSchema(t *testing.T) {
	for path, first := range map[string]string{"": "# To change", "/s.json": "# yaml-language-server: $schema=/s.json\n# To change"} {
		file, err := makeFrom(row(1), Request{SchemaPath: path})
		if err != nil || !bytes.HasPrefix(file.Text, []byte(first)) {
			t.Errorf("%v\n%s", err, file.Text)
		}
	}
}

// awkward texts look like another type, or like the syntax of YAML or of a template.
var awkward = []string{"null", "Null", "~", "yes", "N", "off", "1.10", "007", "0x1f", "1e3", ".inf", "2026-01-02", "<<", "=", "*a", "&a", "!a", "a}", "{{.}}", `DOM\ops`, "a@b", "%a", "é", "\U0001F600"}

func drawAddress(t *rapid.T, f family) netip.Addr {
	if f == ipv6 {
		network := rapid.SampledFrom([]string{"2001:db8", "fd00:96", "fd00:97", "fd00:244"}).Draw(t, "network")
		return netip.MustParseAddr(fmt.Sprintf("%s::%x", network, rapid.Uint16().Draw(t, "host")))
	}
	network := rapid.SampledFrom([]string{"192.168", "10.0", "10.96", "10.97", "10.244", "172.23", "172.24", "100.64"}).Draw(t, "network")
	return netip.MustParseAddr(fmt.Sprintf("%s.%d.%d", network, rapid.Byte().Draw(t, "subnet"), rapid.Byte().Draw(t, "host")))
}

// spell draws one way to write a host, and what may follow it.
func spell(t *rapid.T, n slipway.Node, address string) string {
	if a := netip.MustParseAddr(address); a.Is6() {
		address = rapid.SampledFrom([]string{address, strings.ToUpper(a.StringExpanded())}).Draw(t, "spelling")
		if n.SSH.Port != 0 || rapid.Bool().Draw(t, "brackets") {
			address = "[" + address + "]"
		}
	}
	if n.SSH.Port != 0 {
		address += fmt.Sprint(":", n.SSH.Port)
	}
	if n.User != "" {
		address = n.User + "@" + address
	}
	if n.Hostname != "" {
		address += rapid.SampledFrom([]string{" ", "\t"}).Draw(t, "gap") + n.Hostname + rapid.SampledFrom([]string{"", " alias"}).Draw(t, "alias")
	}
	return rapid.SampledFrom([]string{"", "ssh://", "- ", "  "}).Draw(t, "start") + address +
		rapid.SampledFrom([]string{"\n", ",", ", ", ";", "\n\n", " # a, b\n", "\n127.0.0.1 localhost\n"}).Draw(t, "end")
}

func TestFileHoldsTheHostsThatWereListed(t *testing.T) {
	line := rapid.OneOf(rapid.SampledFrom(append([]string{"a: b", "#a", " a ", `"`, "a\u2028b"}, awkward...)),
		rapid.String().Filter(func(s string) bool { return strings.TrimSpace(s) != "" && !strings.ContainsFunc(s, unicode.IsControl) }))
	testkit.Property(t, func(t *rapid.T) {
		families := rapid.SampledFrom([][]family{{ipv4}, {ipv6}, {ipv4, ipv6}, {ipv6, ipv4}}).Draw(t, "families")
		r := Request{Name: line.Draw(t, "name"), User: rapid.SampledFrom(awkward).Draw(t, "login"), KeyFiles: []string{line.Draw(t, "key")}}
		text, repeats, used := "# hosts\n", "", map[netip.Addr]bool{}
		var want []slipway.Node
		for i := range rapid.IntRange(1, 7).Draw(t, "hosts") {
			n := slipway.Node{User: rapid.SampledFrom(append([]string{"", "ops"}, awkward...)).Draw(t, "user")}
			n.SSH.Port = rapid.SampledFrom([]int{0, 22, 65535}).Draw(t, "port")
			if len(families) == 2 || rapid.Bool().Draw(t, "named") {
				n.Hostname = []string{"null", "no", "1e3", "0x1f", "2026-01-02", "cp1.example.com", "y"}[i]
			}
			for j, f := range families {
				address := drawAddress(t, f)
				for used[address] {
					address = address.Next()
				}
				used[address] = true
				*[]*string{&n.Address, &n.SecondaryAddress}[j] = address.String()
				text += spell(t, n, address.String())
			}
			if rapid.Bool().Draw(t, "repeated") {
				repeats += spell(t, slipway.Node{}, n.Address)
			}
			n.User = cmp.Or(n.User, r.User)
			want = append(want, n)
		}
		file, err := makeFrom(string(testkit.Saved(t, text+repeats)), r)
		if err != nil {
			t.Fatalf("%v\n%s", err, text)
		}

		got, warnings, err := clusterfile.Parse("f", file.Text)
		if err != nil || warnings != nil || got.Name != r.Name || !slices.Equal(got.SSH.KeyFiles, r.KeyFiles) || len(got.ControlPlanes())%2 != 1 {
			t.Fatalf("%v, %v\n%s", err, warnings, file.Text)
		}
		// Our reader takes any scalar as text, so it would not notice a missing quote.
		var other struct {
			Name  any
			Nodes []struct{ User, Hostname any }
		}
		if err := yaml.Unmarshal(file.Text, &other); err != nil || other.Name != r.Name {
			t.Fatalf("%v\n%s", err, file.Text)
		}
		for i := range got.Nodes {
			n := &got.Nodes[i]
			n.ControlPlane, n.SSH.Port = false, cmp.Or(n.SSH.Port, got.SSH.Port)
			if o := other.Nodes[i]; o.User != n.User || n.Hostname != "" && o.Hostname != n.Hostname {
				t.Fatalf("another reader sees %+v in\n%s", o, file.Text)
			}
		}
		if diff := gocmp.Diff(want, got.Nodes); diff != "" {
			t.Fatalf("%s\n%s", diff, file.Text)
		}
	})
}

func TestAnyTextIsRefusedOrGivesItsHosts(t *testing.T) {
	piece := rapid.SampledFrom([]string{"192.0.2.1", "10.96.0.1", "10.244.0.1", "2001:db8::", "\n", "\n", " ", ",", "@", ":", "22", "[", "]", "a", "#", `"`, "}", "\\", "%", "\x1b"})
	accepted := 0
	testkit.Property(t, func(t *rapid.T) {
		var list hostlist.List
		list.AddText("text", strings.Join(rapid.SliceOfN(piece, 0, 4).Draw(t, "before"), "")+" 198.51.100.1 "+strings.Join(rapid.SliceOfN(piece, 0, 4).Draw(t, "after"), ""))
		hosts, _ := list.Hosts()
		file, err := Make(Request{Hosts: hosts, Name: "demo", User: "ops"})
		if err != nil {
			return
		}
		accepted++
		if !slices.EqualFunc(hosts, file.Cluster.Nodes, func(h hostlist.Host, n slipway.Node) bool {
			return slices.Contains(h.Addresses, n.Addresses()[0]) && n.Hostname == h.Name && n.User == cmp.Or(h.User, "ops")
		}) {
			t.Fatalf("%+v\n%s", hosts, file.Text)
		}
	})
	if accepted == 0 {
		t.Error("no list was accepted, so nothing was compared")
	}
}
