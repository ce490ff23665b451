package runtime

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/noproxy"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

const hostsDir = "/etc/containerd/certs.d"

// WithPulls is containerd with the cluster file's registries and HTTP proxy. Mirrors and CAs are read
// at each pull, so they are always current. Logins and the proxy take a restart, and so a rollout.
func WithPulls(v *plan.View) rollout.Component {
	c := Containerd(v)
	render, needs, hosts := c.Render, c.Needs, hostsFiles(v.Cluster.Registries)
	direct := sync.OnceValue(func() string { return noproxy.OwnNetworks(v.Cluster) })
	missing := v.State.CheckCredentials(v.Cluster)
	c.Needs = func(n *plan.Node) string {
		switch {
		case missing != nil:
			return "a login: " + missing.Error()
		case needs != nil:
			return needs(n)
		}
		return ""
	}
	c.Render = func(n *plan.Node, s state.Settings) service.Spec {
		spec := render(n, s)
		spec.Files = slices.Concat(spec.Files, hosts)
		config := &spec.Files[slices.IndexFunc(spec.Files, func(f service.File) bool { return f.Path == containerdConfig })]
		config.Content += startSettings(s.Pulls)
		if len(s.Pulls.Logins) > 0 {
			config.Mode, config.Template = 0o600, true
		}
		if s.Pulls.Proxy != nil {
			spec.Files, spec.LiveEnvFile = append(spec.Files, proxyFile(s.Pulls, direct())), proxyEnv
		}
		return spec
	}
	return c
}

// startSettings ends containerd's configuration. Its comments are what makes a new proxy or password
// restart containerd, and show in a plan.
func startSettings(p state.Pulls) string {
	var b strings.Builder
	if proxy := p.Proxy; proxy != nil {
		fmt.Fprintf(&b, "\n# http_proxy: %s, credential %q, no_proxy %q\n", proxy.URL, proxy.Credential, proxy.NoProxy)
	}
	for _, name := range slices.Sorted(maps.Keys(p.ChangedAt)) {
		b.WriteString(stamp(p, name))
	}
	// hosts.toml has no logins, only fixed headers, which are no answer to a registry that hands out tokens.
	for _, server := range slices.Sorted(maps.Keys(p.Logins)) {
		fmt.Fprintf(&b, "\n[plugins.\"io.containerd.cri.v1.images\".registry.configs.%q.auth]\nauth = %q\n", server, service.InBase64.Of(p.Logins[server]))
	}
	return b.String()
}

// stamp is a comment that differs for each password, so that no file with the old one passes for current.
func stamp(p state.Pulls, credential string) string {
	return fmt.Sprintf("# credential %s: as of %s\n", credential, p.ChangedAt[credential].Format(time.RFC3339Nano))
}

// hostsFiles gives a folder to each registry that needs one. Validation leaves only text that Go and TOML quote alike.
func hostsFiles(registries []slipway.Registry) (files []service.File) {
	for _, r := range registries {
		if len(r.Mirrors) == 0 && r.CA == "" && !r.PlainHTTP {
			continue
		}
		// Being private, a file gives way again to one that the host had in its place.
		add := func(name, content string) {
			files = append(files, service.File{Path: path.Join(hostsDir, r.Host, name), Mode: 0o644, Content: content, Live: true, Private: true})
		}
		var b strings.Builder
		trust := func(name, ca string) {
			if ca != "" {
				add(name, ca)
				fmt.Fprintf(&b, "ca = %q\n", name)
			}
		}
		scheme := "https://"
		if r.PlainHTTP {
			scheme = "http://"
		}
		fmt.Fprintf(&b, "server = %q\n", scheme+r.Server())
		trust("slipway-ca.pem", r.CA)
		for i, m := range r.Mirrors {
			fmt.Fprintf(&b, "\n[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\n", m.URL)
			// Otherwise containerd would put a second /v2 after a project's path.
			if strings.Contains(m.URL, m.Server()+"/v2/") {
				b.WriteString("override_path = true\n")
			}
			trust(fmt.Sprintf("slipway-mirror-%d-ca.pem", i+1), m.CA)
		}
		add("hosts.toml", b.String())
	}
	return files
}

// NoteHostRuntimes says where the registries, the proxy and a pulled pause image have no effect. That holds nothing up.
func NoteHostRuntimes(v *plan.View, p *plan.Plan) {
	const pulls, sandbox = "http_proxy and registries", "the pause image of image_pull_spec"
	what := pulls + " are"
	switch access, pulled := v.Cluster.HTTPProxy != nil || len(v.Cluster.Registries) > 0, v.Wanted.ImagesInUse.Pause.ImagePullSpec != ""; {
	case access && pulled:
		what = pulls + ", and " + sandbox + ", are"
	case pulled:
		what = sandbox + " is"
	case !access:
		return
	}
	var names []string
	for _, n := range v.Nodes {
		if n.Report() != nil && !n.Leaving && !Own(n) {
			names = append(names, n.Name())
		}
	}
	if len(names) == 0 {
		return
	}
	const mostNames = 5
	where := strings.Join(names[:min(len(names), mostNames)], ", ")
	if len(names) > mostNames {
		where += fmt.Sprintf(" and %d more", len(names)-mostNames)
	}
	p.Add(plan.Operation{
		ID: "host-runtimes", Name: "host-runtimes", Phase: slipway.PhaseK8sMaintain, Deferred: true,
		Summary: what + " not applied on " + where,
		Reason:  "Slipway leaves a host's own container runtime as it is, so set them there yourself",
	})
}
