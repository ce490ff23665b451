package hostlist

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func read(text string) (string, error) {
	var list List
	if err := list.AddFile("f", strings.NewReader(text)); err != nil {
		return "", err
	}
	hosts, err := list.Hosts()
	var lines []string
	for _, h := range hosts {
		line := fmt.Sprintf("%s@%v:%d %s", h.User, h.Addresses, h.Port, h.Name)
		lines = append(lines, strings.TrimSpace(strings.NewReplacer("[", "", "]:0", "", "]:", " port ").Replace(strings.TrimPrefix(line, "@"))))
	}
	return strings.Join(lines, "; "), err
}

const etcHosts = `127.0.0.1	localhost
127.0.1.1	laptop
255.255.255.255	broadcasthost
0.0.0.0 ads.example.com
::1     localhost ip6-localhost ip6-loopback
fe80::1%lo0 localhost
fe00::0 ip6-localnet
ff02::1 ip6-allnodes

192.0.2.1	CP1.example.com. cp1 # rack 1, top
192.0.2.1	alias
`

func TestListsAsPeopleWriteThem(t *testing.T) {
	const two = "192.0.2.1; 192.0.2.2"
	for text, want := range map[string]string{
		"# nothing\n\n":                                      "",
		"192.0.2.1 192.0.2.2":                                two,
		"192.0.2.1,192.0.2.2,":                               two,
		" 192.0.2.1 ;\u00a0192.0.2.2\t":                      two,
		"\ufeff192.0.2.1\r\n#192.0.2.9\r\n192.0.2.2#b\r\n":   two,
		"---\n- 192.0.2.1\n- '192.0.2.2'":                    two,
		"```text\n* `192.0.2.1`\n• “192.0.2.2”\n```\n":       two,
		"```192.0.2.1```\n```192.0.2.2":                      two,
		`["192.0.2.1","192.0.2.2"]`:                          two,
		"[\n  \"192.0.2.1\",\n  \"192.0.2.2\"\n]":            two,
		"192.0.2.1 192.0.2.2 192.0.2.1 ::ffff:192.0.2.2":     two,
		"ops@192.0.2.1:2222 ssh://me@corp@192.0.2.2:22/":     "ops@192.0.2.1 port 2222; me@corp@192.0.2.2 port 22",
		"192.0.2.1 a\nops@192.0.2.1\n192.0.2.1:22":           "ops@192.0.2.1 port 22 a",
		"2001:DB8:0::1 [2001:db8::1] ops@[2001:db8::2]:22":   "2001:db8::1; ops@2001:db8::2 port 22",
		`["2001:db8::1:22", "[2001:db8::2]"]`:                "2001:db8::1:22; 2001:db8::2",
		"192.0.2.1 a, 192.0.2.2 2b.example":                  "192.0.2.1 a; 192.0.2.2 2b.example",
		"192.0.2.1 a\nops@2001:db8::1 A\n2001:db8::1 b":      "ops@192.0.2.1 2001:db8::1 a",
		"2001:db8::1\n192.0.2.2\n192.0.2.1 a\n2001:db8::1 a": "192.0.2.2; 192.0.2.1 2001:db8::1 a",
		"127.0.0.11 127.0.0.12":                              "127.0.0.11; 127.0.0.12",
		etcHosts:                                             "192.0.2.1 cp1.example.com",
	} {
		if got, err := read(text); got != want || err != nil {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"\nnode1":                            `f:2: "node1" is a name, and a node needs an IP address`,
		"ops@node1:22":                       `"node1" is a name`,
		"node1 192.0.2.1":                    "write the address and then the name",
		"192.0.2.1, node2":                   `"node2" is a name, and a node needs an IP address; write the address and then the name in one line or one quoted argument`,
		"192.0.2.1 192.0.2.2 node3":          `"node3" is a name`,
		"192.0.2.1 a 192.0.2.2":              "on a line of its own",
		"192.0.2.1 192.0.2":                  `"192.0.2" is not an IP address`,
		"192.0.2.1 192.0.2.l":                `"192.0.2.l" is not an IP address`,
		"192.0.2.1 2222":                     `"2222" is not an IP address`,
		"192.0.2.01":                         "remove the leading zeros",
		"192.0.2.1\u200b":                    `"192.0.2.1\u200b" is not`,
		"192.0.2.1/24":                       "without a prefix length",
		"192.0.2.1-5":                        "looks like a range",
		"192.0.2.1 - 192.0.2.5":              "looks like a range",
		"192.0.2.[1:5]":                      "looks like a range",
		"192.0.2.1:0":                        "not a port",
		"[2001:db8::1]:65536":                "not a port",
		"192.0.2.1:":                         "not a port",
		"\u200bops@192.0.2.1":                "invisible character",
		"@192.0.2.1":                         "login before @ is missing",
		"https://ops:hunter2@192.0.2.1":      "only ssh://",
		"ops:hunter2@192.0.2.1":              "no password",
		"ops:hunter2":                        "not a port",
		"192.0.2.1 a ops:hunter2@192.0.2.2":  `"...@192.0.2.2" follows`,
		"192.0.2.1 ansible_password=hunter2": `"ansible_password=..." is not`,
		"a@192.0.2.1\nb@192.0.2.1":           `f:2: 192.0.2.1 has the login "b" here, and "a" at f:1`,
		"192.0.2.1:22 192.0.2.1:23":          "has the port 23 here, and 22",
		"192.0.2.1 a\n192.0.2.2 a":           `192.0.2.2 is named "a", and so is 192.0.2.1 (f:1)`,
		"192.0.2.1\n\xff":                    "f: line 2: this line is not UTF-8",
		strings.Repeat("a", 1000):            strings.Repeat("a", 64) + `..."`,
		strings.Repeat("a,", 1000):           "the rest of the list was not read",
		strings.Repeat("\n", MaxSize+1):      "larger than the limit of 4 MiB",
		"a\n192.0.2.1\n192.0.2.2/24\n":       "\nf:3: ",
	} {
		_, err := read(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || len(err.Error()) > 4000 {
			t.Errorf("%.80q gives the error %v, want %q", text, err, want)
		}
	}
}

func TestLimitOfHosts(t *testing.T) {
	hosts := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i/256, i%256)
		}
		return text.String()
	}
	_, err := read(hosts(MaxHosts, "10.0.%[1]d.%[2]d n%[1]d-%[2]d\n2001:db8::%[1]d:%[2]d n%[1]d-%[2]d\n"))
	testkit.Must(t, err)
	for _, n := range []int{MaxHosts + 1, 3 * MaxHosts} {
		_, err = read(hosts(n, "10.0.%d.%d\n"))
		testkit.WantError(t, err, "more than 5000 hosts")
	}
}
