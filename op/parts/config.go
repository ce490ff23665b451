package parts

import (
	"encoding/json"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
)

// ConfigFile lays the user's keys over our defaults, and the keys that we insist on over both. It
// holds no other key: a whole upstream struct would have fields that an older Kubernetes rejects.
// The content is JSON, which is also YAML.
func ConfigFile[D, F any](path string, defaults D, user slipway.ComponentConfig, forced F) service.File {
	base, top := encode(defaults), encode(forced)
	content := configs.Get(string(base)+"\x00"+string(user)+"\x00"+string(top), func() string { return merge(path, base, user, top) })
	return service.File{Path: path, Mode: 0o600, Content: content}
}

var configs Memo[string]

func merge(path string, merged []byte, layers ...[]byte) string {
	for _, layer := range layers {
		if len(layer) == 0 {
			continue
		}
		var err error
		if merged, err = jsonpatch.MergePatch(merged, layer); err != nil {
			panic(fmt.Sprintf("parts: %s has a layer that is no JSON object, which validation refuses: %v", path, err))
		}
	}
	return string(encode(json.RawMessage(merged))) + "\n"
}

// Peek reads the fields of T from a validated configuration, leaving the others at their given values.
func Peek[T any](config slipway.ComponentConfig, defaults T) T {
	if len(config) > 0 {
		_ = json.Unmarshal(config, &defaults) // Validation has checked the types.
	}
	return defaults
}

// TypeMeta says which kind of configuration a file holds.
type TypeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// ClientConnection is the forced part of kube-proxy's and kube-scheduler's configuration.
type ClientConnection struct {
	Kubeconfig string `json:"kubeconfig"`
}

// Kubeconfig reaches the API servers through the node's rivers, with the key pair at certificatePath.
func Kubeconfig(path, clusterName, certificatePath string) service.File {
	name := encode(clusterName)
	return service.File{Path: path, Mode: 0o600, Content: fmt.Sprintf(`apiVersion: v1
kind: Config
clusters:
- name: %[1]s
  cluster:
    server: https://127.0.0.1:%[2]d
    certificate-authority: %[3]s
users:
- name: default
  user:
    client-certificate: %[4]s.crt
    client-key: %[4]s.key
contexts:
- name: default
  context:
    cluster: %[1]s
    user: default
current-context: default
`, name, RiversPort, KubernetesCA, certificatePath)}
}
