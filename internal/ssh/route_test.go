package ssh

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
)

func TestRoutes(t *testing.T) {
	s := newServer(t)
	write(t, s.file("conf.d/a b"), "Port 2200\nHost other\nPort 1")
	write(t, s.file("conf.d/.swap"), "Port 2")
	write(t, s.file("conf.d/0ld/a"), "Port 3")
	node := Target{Address: "192.0.2.1", User: "ops", SSH: slipway.NodeSSH{Host: "cp1"}}
	bastion := slipway.Bastion{Host: "b", User: "j"}
	for name, c := range map[string]struct {
		config   string
		settings slipway.SSH
		// want is the route, or a phrase of the error.
		want string
	}{
		"nothing":              {want: "/ops@cp1:22"},
		"the first value":      {config: "Host cp? !cp2\nHostName %h.example\nPort 23\nUser x\nHost *\nPort 24", want: "/ops@cp1.example:23"},
		"as saved on Windows":  {config: "\ufeffhost\tx cp1 # ours\r\n\tPORT = \"23\"\r\n", want: "/ops@cp1:23"},
		"Include":              {config: "Host cp1\nInclude absent \"conf.d/a *\"\nHostName h", want: "/ops@h:2200"},
		"Include of a folder":  {config: "Include conf.d conf.d/*", want: "/ops@cp1:2200"},
		"Include of dot files": {config: "Include conf.d/.s*", want: "/ops@cp1:2"},
		"Include elsewhere":    {config: "Host x\nInclude conf.d/*", want: "/ops@cp1:22"},
		"Include of itself":    {config: "Include config", want: "circle"},
		"jumps":                {config: "Host cp1\nProxyJump u@a:23,ssh://v@[::1]", want: "/u@a:23/v@[::1]:22/ops@cp1:22"},
		"a jump for all":       {config: "User j\nProxyJump b", want: "/j@b:22/ops@cp1:22"},
		"jumps in a circle":    {config: "Host a\nProxyJump b\nHost *\nProxyJump a", want: "circle"},
		"an IPv6 address":      {config: "HostName 2001:DB8:0::1", want: "/ops@[2001:db8::1]:22"},
		"no jump":              {config: "ProxyJump none\nProxyCommand nc", want: "/ops@cp1:22"},
		"ProxyCommand":         {config: "\nProxyCommand nc %h %p\nProxyJump b", want: "config:2: ProxyCommand applies to cp1"},
		"the file wins":        {config: "Host cp1\nPort 23\nProxyCommand nc", settings: slipway.SSH{Port: 24, Bastion: bastion}, want: "/j@b:22/ops@cp1:24"},
		"Match host":           {config: "HostName h\nMatch host h originalhost cp1\nPort 23", want: "/ops@h:23"},
		"Match exec":           {config: "Match exec \"test a\"\nProxyJump b", want: "config:2: ProxyJump depends on the Match at"},
		"Match elsewhere":      {config: "Match exec \"test a\" host x,y\nProxyJump b", want: "/ops@cp1:22"},
		"a harmless Match":     {config: "Port 23\nMatch final all\nPort 24\nUser x\nCompression yes", want: "/ops@cp1:23"},
		"a bad port":           {config: "Port ssh", want: "not a port"},
		"a bad name":           {config: "HostName \"a b\"", want: "not a host name"},
		"switched off":         {config: "Port ssh", settings: slipway.SSH{ConfigFiles: []string{"/dev/null"}}, want: "/ops@cp1:22"},
		"a missing file":       {settings: slipway.SSH{ConfigFiles: []string{"~/absent"}}, want: "ssh.config_files"},
	} {
		write(t, s.file("config"), c.config)
		r, err := NewDialer(Options{Settings: c.settings}).routeTo(node)
		if err == nil && r.id() != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, r.id(), err, c.want)
		}
	}
}
