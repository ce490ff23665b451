// Package hostlist reads lists of hosts as people type, paste and save them.
//
// It looks nothing up. A word that it does not understand is an error with its place, never a host left out in
// silence, and no message repeats what looks like a password.
// Time and memory grow with the size of the list, which is limited.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/yamlfile"
)

const (
	// MaxSize is the most bytes that a file may have.
	MaxSize = 4 << 20
	// MaxHosts is the most nodes that Kubernetes supports.
	MaxHosts = 5000

	mostErrors = 20
)

var errTooMany = fmt.Errorf("there are more than %d hosts, the most that Kubernetes supports", MaxHosts)

// Host is one machine. All but Addresses and Origin may be unset.
type Host struct {
	// Addresses has one address, or one of each family.
	Addresses []netip.Addr
	Name      string
	User      string
	Port      int
	// Origin is where it was first listed, such as hosts.txt:3.
	Origin string
}

// List gathers hosts from arguments and files. Its zero value is empty.
type List struct {
	hosts     []*Host
	byAddress map[netip.Addr]*Host
	byName    map[string]*Host
	errs      []error
	stopped   bool

	// Repeats counts the entries whose address was already listed.
	Repeats int
	// Skipped counts the lines that every /etc/hosts has, such as that of localhost.
	Skipped int
}

// AddText adds the hosts in a text, such as an argument. Messages call it origin.
func (l *List) AddText(origin, text string) {
	for line := range strings.Lines(string(yamlfile.Normalize([]byte(text)))) {
		l.addLine(origin, line)
	}
}

// AddFile adds the hosts in a file. Messages call it name.
func (l *List) AddFile(name string, r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return fmt.Errorf("read the list of hosts: %w", err)
	}
	if len(data) > MaxSize {
		return fmt.Errorf("%s is larger than the limit of %d MiB for a list of hosts", name, MaxSize>>20)
	}
	text, problem := yamlfile.Text(data)
	if problem != nil {
		return fmt.Errorf("%s: %w", name, problem)
	}
	number := 0
	for line := range strings.Lines(string(text)) {
		if number++; strings.TrimSpace(line) != "" && !l.stopped {
			l.addLine(fmt.Sprintf("%s:%d", name, number), line)
		}
	}
	return nil
}

// Hosts returns the hosts in the order of the list, or the first mistakes, one a line.
func (l *List) Hosts() ([]Host, error) {
	if len(l.errs) > 0 {
		return nil, errors.Join(l.errs...)
	}
	var hosts []Host
	for _, h := range l.hosts {
		if h.Addresses != nil {
			hosts = append(hosts, *h)
		}
	}
	if len(hosts) > MaxHosts {
		return nil, errTooMany
	}
	return hosts, nil
}

func (l *List) addLine(origin, line string) {
	for words := range entries(line) {
		if l.stopped {
			return
		}
		if isBoilerplate(words) {
			l.Skipped++
			continue
		}
		hosts, err := parseEntry(words)
		for i := 0; err == nil && i < len(hosts); i++ {
			hosts[i].Origin = origin
			err = l.add(hosts[i])
		}
		if err != nil {
			l.errs = append(l.errs, fmt.Errorf("%s: %w", origin, err))
		}
		if len(l.errs) == mostErrors && !l.stopped {
			l.errs, l.stopped = append(l.errs, errors.New("the rest of the list was not read")), true
		}
	}
}

// add takes a host with one address. It is the same machine as an earlier one with that address or name.
func (l *List) add(h Host) error {
	if l.byAddress == nil {
		l.byAddress, l.byName = map[netip.Addr]*Host{}, map[string]*Host{}
	}
	address := h.Addresses[0]
	known := l.byAddress[address]
	if known == nil {
		known = &Host{Addresses: h.Addresses, Origin: h.Origin}
		l.hosts, l.byAddress[address] = append(l.hosts, known), known
	} else {
		l.Repeats++
	}
	if err := known.merge(h); err != nil {
		return err
	}
	// A second name for an address is an alias, as in /etc/hosts.
	if known.Name == "" && h.Name != "" {
		if namesake := l.byName[h.Name]; namesake != nil {
			return l.join(namesake, known)
		}
		known.Name, l.byName[h.Name] = h.Name, known
	}
	if len(l.byAddress) > 2*MaxHosts { // Until the end, any two may turn out to be one machine.
		l.stopped = true
		return errTooMany
	}
	return nil
}

// join makes one dual-stack machine of two entries with the same name.
func (l *List) join(named, other *Host) error {
	address := other.Addresses[0]
	if i := slices.IndexFunc(named.Addresses, func(a netip.Addr) bool { return a.Is6() == address.Is6() }); i >= 0 {
		return fmt.Errorf("%s is named %s, and so is %s (%s); give each host its own name, or list only the address that the cluster is to use",
			address, quote(named.Name), named.Addresses[i], named.Origin)
	}
	if err := named.merge(*other); err != nil {
		return err
	}
	named.Addresses, other.Addresses, l.byAddress[address] = append(named.Addresses, address), nil, named
	return nil
}

func (h *Host) merge(again Host) error {
	switch {
	case h.User != "" && again.User != "" && h.User != again.User:
		return fmt.Errorf("%s has the login %s here, and %s at %s; keep one", again.Addresses[0], quote(again.User), quote(h.User), h.Origin)
	case h.Port != 0 && again.Port != 0 && h.Port != again.Port:
		return fmt.Errorf("%s has the port %d here, and %d at %s; each host needs an address of its own", again.Addresses[0], again.Port, h.Port, h.Origin)
	}
	h.User, h.Port = cmp.Or(h.User, again.User), cmp.Or(h.Port, again.Port)
	return nil
}
