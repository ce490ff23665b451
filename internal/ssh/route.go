package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/slipway-k8s/slipway"
)

// Target says whom to log in as, and where.
type Target struct {
	Address string
	// User may be left to ssh_config.
	User string
	SSH  slipway.NodeSSH
}

// TargetOf returns the login of a node.
func TargetOf(n slipway.Node) Target { return Target{Address: n.Address, User: n.User, SSH: n.SSH} }

// A route is the way to one sshd, with the cluster file and ssh_config both taken into account.
type route struct {
	// name is what its key is pinned under: a node's address, or a bastion's name in known_hosts.
	name       string
	host, user string
	port       int
	// keyAlias stands for the host and port in known_hosts.
	keyAlias  string
	keys      identities
	isBastion bool
	// via is the bastion before it, if any.
	via *route
}

const maxBastions = 8

func (r *route) hostPort() string { return net.JoinHostPort(r.host, strconv.Itoa(r.port)) }

func (r *route) knownAs() string {
	return strings.ToLower(cmp.Or(r.keyAlias, knownhosts.Normalize(r.hostPort())))
}

// id is the same for routes that can share a connection.
func (r *route) id() string {
	if r == nil {
		return ""
	}
	return r.via.id() + "/" + r.user + "@" + r.hostPort()
}

// A hop is a host as it was named, before ssh_config fills in the rest.
type hop struct {
	slipway.Bastion
	isBastion bool
	// before lists the bastions that lead to it. If there are none, ssh_config may name some.
	before []slipway.Bastion
}

func (d *Dialer) routeTo(target Target) (*route, error) {
	settings := d.options.Settings
	h := hop{Bastion: slipway.Bastion{
		Host: cmp.Or(target.SSH.Host, target.Address), User: target.User, Port: cmp.Or(target.SSH.Port, settings.Port), KeyFile: target.SSH.KeyFile,
	}}
	if settings.Bastion.Host != "" {
		h.before = []slipway.Bastion{settings.Bastion}
	}
	r, err := d.resolve(h, 0)
	if err != nil {
		return nil, err
	}
	r.name = target.Address
	return r, nil
}

func (d *Dialer) resolve(h hop, depth int) (*route, error) {
	if depth > maxBastions {
		return nil, errors.New("the ProxyJump lines of ssh_config go round in a circle: give the first bastion `ProxyJump none`")
	}
	c, err := readConfig(d.options.Settings.ConfigFiles, h.Host)
	if err != nil {
		return nil, err
	}
	r := c.route(h)
	r.keys.listed = d.options.Settings.KeyFiles
	r.keys.own = h.KeyFile
	if len(h.before) == 0 {
		h.before = c.jumps(r)
		// `Host *` covers the bastion too, which cannot lie behind itself.
		if i := slices.IndexFunc(h.before, func(b slipway.Bastion) bool { return b.Host == h.Host }); i >= 0 && h.isBastion {
			h.before = h.before[:i]
		}
	}
	if c.err != nil {
		return nil, c.err
	}
	if last := len(h.before) - 1; last >= 0 {
		r.via, err = d.resolve(hop{Bastion: h.before[last], isBastion: true, before: h.before[:last]}, depth+1)
	}
	return r, err
}

var hostSyntax = regexp.MustCompile(`^[0-9A-Za-z_:][0-9A-Za-z_.:-]*$`)

// route asks only for what h leaves open, so that a doubt about anything else does no harm.
func (c *hostConfig) route(h hop) *route {
	r := &route{host: h.Host, user: h.User, port: h.Port, isBastion: h.isBastion}
	r.host = slipway.CanonicalAddress(cmp.Or(c.hostName("hostname", r), r.host)) // As OpenSSH writes it in known_hosts.
	r.keyAlias = c.hostName("hostkeyalias", r)
	if !strings.ContainsAny(r.host, ".:") && len(c.settings["canonicaldomains"]) > 0 {
		if s := c.first("canonicalizehostname"); s.value != "" && !strings.EqualFold(s.value, "no") {
			c.fail(s, "is not supported: give %s a HostName in full", r.host)
		}
	}
	if r.port == 0 {
		s := c.first("port")
		port, err := strconv.ParseUint(cmp.Or(s.value, "22"), 10, 16)
		if r.port = int(port); err != nil || port == 0 {
			c.fail(s, "%q is not a port from 1 to 65535: mend it", s.value)
		}
	}
	if r.user == "" {
		r.user = cmp.Or(c.first("user").value, localUser())
	}
	r.name = r.knownAs()
	// A doubt about keys cannot misroute anything, so such lines are passed over.
	for _, key := range []string{"identityfile", "certificatefile", "identitiesonly"} {
		c.settings[key] = slices.DeleteFunc(c.settings[key], func(s setting) bool { return s.doubt != "" })
	}
	r.keys = identities{
		configured: c.paths("identityfile", r), certificates: c.paths("certificatefile", r),
		only: strings.EqualFold(c.first("identitiesonly").value, "yes"),
	}
	return r
}

func (c *hostConfig) hostName(key string, r *route) string {
	s := c.first(key)
	name := c.expand(s, r)
	if name != "" && !hostSyntax.MatchString(name) {
		c.fail(s, "%q is not a host name or an address: mend it", name)
	}
	return name
}

func (c *hostConfig) paths(key string, r *route) (paths []string) {
	for _, s := range c.settings[key] {
		if s.value != "none" {
			paths = append(paths, c.expand(s, r))
		}
	}
	return paths
}

func (c *hostConfig) jumps(r *route) (bastions []slipway.Bastion) {
	s := c.first("proxyjump")
	if s.value == "" || strings.EqualFold(s.value, "none") {
		return nil
	}
	if strings.EqualFold(s.keyword, "ProxyCommand") {
		c.fail(s, "applies to %s, but no command is run to connect: write it as ProxyJump, set ssh.bastion", c.alias)
		return nil
	}
	for jump := range strings.SplitSeq(c.expand(s, r), ",") {
		u, err := url.Parse("ssh://" + strings.TrimPrefix(jump, "ssh://"))
		if err != nil || !hostSyntax.MatchString(u.Hostname()) {
			c.fail(s, "%q is not [USER@]HOST[:PORT]: mend it", jump)
			return nil
		}
		port, _ := strconv.Atoi(u.Port()) // Parse has seen that it is digits or nothing.
		bastions = append(bastions, slipway.Bastion{Host: u.Hostname(), User: u.User.Username(), Port: port})
	}
	return bastions
}

var token = regexp.MustCompile(`%.|\$\{\w+\}`)

func (c *hostConfig) expand(s setting, r *route) string {
	return token.ReplaceAllStringFunc(s.value, func(t string) string {
		switch t {
		case "%%":
			return "%"
		case "%d":
			return ExpandHome("~/")
		case "%h":
			return r.host
		case "%n":
			return c.alias
		case "%p":
			return strconv.Itoa(r.port)
		case "%r":
			return r.user
		case "%u":
			return localUser()
		}
		if t[0] == '$' {
			return os.Getenv(t[2 : len(t)-1])
		}
		c.fail(s, "holds %s, which is not supported: write it out", t)
		return t
	})
}

func localUser() string {
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return os.Getenv("USER")
}

// describe puts a bastion's name before its errors, which would otherwise read as the node's.
func (r *route) describe(err error) error {
	kind := errBastion
	if errors.Is(err, ErrRefused) || errors.Is(err, ErrHostKeyChanged) || errors.Is(err, ErrBastionRefused) {
		kind = ErrBastionRefused
	}
	return kindError{kind, fmt.Sprintf("bastion %s: %v", r.name, err)}
}
