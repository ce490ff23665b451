//go:build mtest

package mtest

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
)

var (
	portRow     = regexp.MustCompile(`(?m)^\| (\w+/(?:tcp|udp)[^|]*) \| ([^|]+) \| (all|control planes) \| ([^|]+) \|`)
	socketOwner = regexp.MustCompile(`pid=(\d+)`)
	unitOfGroup = regexp.MustCompile(`(?m)/(?:cke-)?([\w-]+)\.service$`)
)

func portsAreDocumented(s *scenario) {
	page, err := os.ReadFile("../docs/security.md")
	s.must(err)
	for _, n := range s.file.Nodes {
		var documented []string
		for _, row := range portRow.FindAllStringSubmatch(string(page), -1) {
			if row[3] != "all" && !n.ControlPlane {
				continue
			}
			for port := range strings.SplitSeq(row[1], ", ") {
				for address := range strings.SplitSeq(row[2], ", ") {
					documented = append(documented, fmt.Sprintf("%s on %s by %s", port, address, row[4]))
				}
			}
		}
		slices.Sort(documented)
		if diff := cmp.Diff(documented, s.listeningOn(n.Hostname)); diff != "" {
			s.Errorf("the ports of %s (-docs/security.md +ss):\n%s", n.Hostname, diff)
		}
	}
}

// listeningOn describes a host's sockets in the words of the table.
func (s *scenario) listeningOn(host string) (sockets []string) {
	words := map[string]string{"*": "any", "0.0.0.0": "any", "::": "any", "127.0.0.1": "loopback", s.address(host): "node"}
	for line := range strings.Lines(s.on(host, "ss --no-header --listening --numeric --processes --tcp --udp")) {
		fields := strings.Fields(line)
		address, port, err := net.SplitHostPort(fields[4])
		s.must(err)
		if word, known := words[address]; known {
			address = word
		}
		owner := "the kernel"
		if pid := socketOwner.FindStringSubmatch(line); pid != nil {
			owner = "no unit"
			if unit := unitOfGroup.FindStringSubmatch(s.on(host, "cat /proc/"+pid[1]+"/cgroup")); unit != nil {
				owner = unit[1]
			}
		}
		if owner == "containerd" {
			port = "random"
		}
		sockets = append(sockets, fmt.Sprintf("%s/%s on %s by %s", port, fields[0], address, owner))
	}
	slices.Sort(sockets)
	return slices.Compact(sockets) // sshd has one for each family.
}
