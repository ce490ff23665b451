package unitfile

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/service"
)

func minimal() service.Spec {
	return service.Spec{Name: "web", Programs: []service.Program{{Name: "cke-node", Version: "1", Self: true}}}
}

func TestQuoteArgument(t *testing.T) {
	for arg, want := range map[string]string{
		"":             `""`,
		";":            `";"`,
		"$A ${B}":      `"$$A $${B}"`,
		"%n":           `"%%n"`,
		`"a" 'b' c\`:   `"\"a\" 'b' c\\"`,
		"a\nUser=root": `"a\x0aUser=root"`,
		"é\u2028":      `"é\xe2\x80\xa8"`,
	} {
		if got := quoteArgument(arg); got != want {
			t.Errorf("%q: got %s, want %s", arg, got, want)
		}
	}
}

func TestRender(t *testing.T) {
	spec := minimal()
	spec.RunsPods, spec.After = true, []service.Name{service.Rivers}
	spec.Env = map[string]string{"PATH": "/mine", "TOKEN": "a\"$b\\\n`"}
	spec.Binds = []service.Bind{{Source: "/same", Destination: "/same/", ReadOnly: true}, {Source: "/a b", Destination: "/c%"}}
	spec.Modules, spec.Sysctls = []string{"overlay"}, map[string]string{"net.ipv4.ip_forward": "1"}
	spec.Readiness.Socket = service.RunRoot + "/web.sock"
	files, err := Render(spec)
	if err != nil {
		t.Fatal(err)
	}
	content := map[string]string{}
	for _, f := range files {
		content[f.Path] = f.Content
	}
	for path, lines := range map[string][]string{
		UnitPath("web"):                    {"After=cke-rivers.service", "KillMode=process", `BindPaths="/a b":"/c%%"`, "EnvironmentFile=" + EnvPath("web")},
		EnvPath("web"):                     {`PATH="/opt/slipway/bin:/mine"`, "TOKEN=\"a\\\"\\$b\\\\\n\\`\""},
		"/etc/modules-load.d/cke-web.conf": {"overlay"},
		"/etc/sysctl.d/99-zz-cke-web.conf": {"net.ipv4.ip_forward = 1"},
		"/etc/tmpfiles.d/cke-web.conf":     {`d "/run/slipway" 0755 root`},
	} {
		for _, line := range lines {
			if !strings.Contains(content[path], "\n"+line+"\n") {
				t.Errorf("%s lacks %s:\n%s", path, line, content[path])
			}
		}
	}
	if unit := content[UnitPath("web")]; strings.Contains(unit, "/same") || strings.Contains(unit, "TOKEN") {
		t.Errorf("the unit holds a bind of equal paths, or the environment:\n%s", unit)
	}
}

func TestRenderRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*service.Spec){
		"no program":    func(s *service.Spec) { s.Programs = nil },
		"SHA-256":       func(s *service.Spec) { s.Programs[0].Self = false },
		`service "../`:  func(s *service.Spec) { s.Name = "../x" },
		"user":          func(s *service.Spec) { s.User = "a\nb" },
		"argument 1":    func(s *service.Spec) { s.ExtraArgs = []string{"hush\x00"} },
		"variable A":    func(s *service.Spec) { s.Env = map[string]string{"A": "hush\x00"} },
		`"A=B"`:         func(s *service.Spec) { s.Env = map[string]string{"A=B": "hush"} },
		"absolute path": func(s *service.Spec) { s.Binds = []service.Bind{{Source: "/a\nb", Destination: "/c"}} },
		"quotation":     func(s *service.Spec) { s.Binds = []service.Bind{{Source: "/it's", Destination: "/c"}} },
		"sysctl":        func(s *service.Spec) { s.Sysctls = map[string]string{"../x": "1"} },
	} {
		spec := minimal()
		spoil(&spec)
		if _, err := Render(spec); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want an error with %q and without the value", err, want)
		}
	}
}
