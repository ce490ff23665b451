package podnet

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
)

const (
	networkName = "slipway"
	// Leases live in /run, so that a power cut, which ends every pod, leaks no address.
	leasesDir = "/run/cni/ipam"
)

// forceAddress lets the bridge follow a change of the node's subnet.
const conflistFormat = `{
  "cniVersion": "1.0.0",
  "name": %q,
  "plugins": [
    {
      "type": "bridge",
      "bridge": %q,
      "isDefaultGateway": true,
      "forceAddress": true,
      "hairpinMode": true,
      "ipMasq": false,
      "mtu": %d,
      "ipam": {
        "type": "host-local",
        "dataDir": %q,
        "ranges": [%s]
      }
    },
    {
      "type": "portmap",
      "capabilities": {"portMappings": true}
    }
  ]
}
`

func (n Network) writeConflist(config Config, mtu int) error {
	var ranges []string
	for _, stack := range config.stacks() {
		ranges = append(ranges, fmt.Sprintf(`[{"subnet": %q}]`, stack.self().Subnet))
	}
	path := n.Root + ConflistPath
	wanted := fmt.Appendf(nil, conflistFormat, networkName, BridgeName, mtu, n.Root+leasesDir, strings.Join(ranges, ", "))
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, wanted) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := atomicfile.Write(path, wanted, 0o644); err != nil {
		return err
	}
	n.Log.Info("wrote the CNI configuration", "path", path)
	return nil
}

func (n Network) removeFiles() error {
	err := os.Remove(n.Root + ConflistPath)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, os.RemoveAll(filepath.Join(n.Root+leasesDir, networkName)))
}
