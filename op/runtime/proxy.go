package runtime

import (
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
)

const proxyEnv = parts.ConfigDir + "/containerd-proxy.env"

// proxyFile is containerd's environment, which CNI plugins inherit and containers do not. It is live,
// so that a node in a new range restarts nothing.
func proxyFile(pulls state.Pulls, direct string) service.File {
	p, content := pulls.Proxy, ""
	scheme, server, _ := strings.Cut(strings.TrimRight(p.URL, "/"), "://")
	if p.Credential != "" {
		server, content = service.InURL.Of(p.Credential)+"@"+server, stamp(pulls, p.Credential)
	}
	content += fmt.Sprintf("HTTP_PROXY=\"%s\"\nHTTPS_PROXY=\"%[1]s\"\nNO_PROXY=\"%s\"\n", scheme+"://"+server, strings.Join(append([]string{direct}, p.NoProxy...), ","))
	return service.File{Path: proxyEnv, Mode: 0o600, Content: content, Live: true, Template: p.Credential != ""}
}
