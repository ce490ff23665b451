// Package starter makes a first cluster.yml from a list of hosts.
//
// It does no I/O, and the same request always gives the same file. A file that it returns has been
// read back and found valid, and holds each of the user's texts as it was given.
package starter

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/hostlist"
)

// Request is what the user has said. Messages name its fields by the flags of `ckecli init`.
type Request struct {
	Hosts []hostlist.Host
	Name  string
	// User is the login for hosts that have none.
	User string

	// The rest are optional.
	ControlPlanes            int
	ServiceSubnet, PodSubnet string
	KubernetesVersion        string
	KeyFiles                 []string
	// SchemaPath is a JSON Schema to point editors at.
	SchemaPath string
}

// File is a valid cluster file.
type File struct {
	Text []byte
	// Cluster is what Text reads as.
	Cluster  *slipway.Cluster
	Warnings []string
}

// Make returns the file for a request, or its mistakes, one a line.
func Make(r Request) (File, error) {
	if err := r.check(); err != nil {
		return File{}, err
	}
	families, warnings, err := chooseFamilies(r)
	if err != nil {
		return File{}, err
	}
	c := &slipway.Cluster{Name: r.Name, KubernetesVersion: r.KubernetesVersion, SSH: slipway.SSH{KeyFiles: r.KeyFiles}}
	services, pods, err := chooseSubnets(r, families)
	if err != nil {
		return File{}, err
	}
	c.ServiceSubnet, c.PodNetwork = services, &slipway.PodNetwork{Subnet: pods}
	addNodes(c, r, families)

	text, err := render(c, r.SchemaPath)
	if err != nil {
		return File{}, err
	}
	loaded, unwise, err := clusterfile.Parse("cluster.yml", text)
	if problems, ok := errors.AsType[clusterfile.Problems](err); ok {
		return File{}, errors.New(strings.Join(r.explain(problems), "\n"))
	}
	return File{Text: text, Cluster: loaded, Warnings: append(warnings, r.explain(unwise)...)}, err
}

func (r Request) check() error {
	switch {
	case len(r.Hosts) == 0:
		return errors.New("the list has no hosts")
	case r.ControlPlanes < 0 || r.ControlPlanes > len(r.Hosts):
		return fmt.Errorf("--control-planes: %d is not from 1 to %d, the number of hosts", r.ControlPlanes, len(r.Hosts))
	}
	texts := append([]string{r.Name, r.User, r.ServiceSubnet, r.PodSubnet, r.KubernetesVersion}, r.KeyFiles...)
	for _, h := range r.Hosts {
		texts = append(texts, h.User)
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%q is not UTF-8, so YAML cannot hold it", text)
		}
	}
	return nil
}

// controlPlanes is odd, since an even number survives no more failures than one fewer.
func controlPlanes(hosts int) int {
	switch {
	case hosts >= 50:
		return 5
	case hosts >= 3:
		return 3
	}
	return 1
}

func addNodes(c *slipway.Cluster, r Request, families []family) {
	planes := cmp.Or(r.ControlPlanes, controlPlanes(len(r.Hosts)))
	// With fewer workers, the taint would crowd all pods onto them while the control planes idle.
	c.TaintControlPlane = len(r.Hosts)-planes >= max(planes, 2)
	onePort := !slices.ContainsFunc(r.Hosts, func(h hostlist.Host) bool { return h.Port != r.Hosts[0].Port })
	for i, h := range r.Hosts {
		n := slipway.Node{Address: addressIn(h, families[0]).String(), Hostname: h.Name, User: cmp.Or(h.User, r.User), ControlPlane: i < planes}
		if len(families) > 1 {
			n.SecondaryAddress = addressIn(h, families[1]).String()
		}
		if onePort {
			c.SSH.Port = h.Port
		} else {
			n.SSH.Port = h.Port
		}
		c.Nodes = append(c.Nodes, n)
	}
}

// addressIn returns the zero address if the host has none in the family.
func addressIn(h hostlist.Host, f family) netip.Addr {
	for _, address := range h.Addresses {
		if familyOf(address) == f {
			return address
		}
	}
	return netip.Addr{}
}

var (
	nodeField = regexp.MustCompile(`^nodes\[(\d+)\]\.(.*)$`)
	flags     = map[string]string{
		"name": "--name", "nodes": "--control-planes", "kubernetes_version": "--kubernetes-version",
		"service_subnet": "--service-subnet", "pod_network.subnet": "--pod-subnet", "ssh.key_files": "--key-file",
	}
)

// explain lays each problem at the flag or the host that it came from, since the user has seen no file.
func (r Request) explain(problems []clusterfile.Problem) []string {
	const most = 20
	var lines []string
	for _, p := range problems {
		key, _, _ := strings.Cut(p.Field, "[")
		source := cmp.Or(flags[key], p.Field)
		if match := nodeField.FindStringSubmatch(p.Field); match != nil {
			i, _ := strconv.Atoi(match[1])
			if source = r.Hosts[i].Origin; match[2] == "user" && r.Hosts[i].User == "" {
				source = "--user"
			}
		}
		if line := source + ": " + p.Message; len(lines) == most {
			return append(lines, "and more")
		} else if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
