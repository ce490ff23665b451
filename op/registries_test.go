package op_test

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

const withProxy = `http_proxy: {url: "http://proxy.example:3128/", no_proxy: [.corp.example]}`

func TestANewNodeRestartsNoContainerd(t *testing.T) {
	d := converged(t, withProxy)
	before := d.installed(service.Containerd).hashes.Restart
	next := d.edited("")
	next.Nodes = append(next.Nodes, slipway.Node{Address: "198.51.100.9", User: "ops"})
	d.store(next)
	d.converge()
	containerd := d.installed(service.Containerd)
	equal(t, "the hash that decides on a restart", containerd.hashes.Restart, before)
	equal(t, "the environment", containerd.file(containerd.spec.LiveEnvFile), `HTTP_PROXY="http://proxy.example:3128"
HTTPS_PROXY="http://proxy.example:3128"
NO_PROXY="localhost,127.0.0.0/8,::1,.svc,.cluster.local,10.96.0.0/16,10.244.0.0/16,192.0.2.0/24,198.51.100.0/24,.corp.example"
`)
}

func TestMirrorsKeepTheirOrderAndPaths(t *testing.T) {
	d := converged(t, `registries: [{host: docker.io, mirrors: [{url: "https://z.example/v2/hub"}, {url: "http://a.example:5000"}]}]`)
	equal(t, "hosts.toml", d.installed(service.Containerd).file("/etc/containerd/certs.d/docker.io/hosts.toml"), `server = "https://registry-1.docker.io"

[host."https://z.example/v2/hub"]
capabilities = ["pull", "resolve"]
override_path = true

[host."http://a.example:5000"]
capabilities = ["pull", "resolve"]
`)
}

func TestAHostsOwnRuntimeIsSaidToGetNoProxy(t *testing.T) {
	d := newDriver(t, withProxy)
	testkit.Must(t, d.happen("w1 brings its own runtime"))
	d.run()
	status := d.status()
	if text := planText(status.Plan); !status.Converged || len(status.Plan) != 1 || !strings.Contains(text, "not applied on w1") {
		t.Fatalf("converged is %t, with the plan:\n%s", status.Converged, text)
	}
}
