package agent

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
)

// A node keeps the Spec that is installed and the one that last worked. The controller can render an
// older generation, but not what an older Slipway made of it.

func specPath(name service.Name, restartHash string) string {
	return recordDir + "/" + string(name) + "." + restartHash + ".spec"
}

func (m *machine) keepSpec(spec service.Spec) error {
	at := specPath(spec.Name, spec.Hashes().Restart)
	if m.exists(at) {
		return nil
	}
	content, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return m.write(at, content, 0o600, owner{}) // It holds the user's environment and files.
}

// provenSpec returns the Spec that last worked, with the live parts of the one given.
func (m *machine) provenSpec(now service.Spec) (service.Spec, error) {
	r, err := m.record(now.Name)
	if err != nil || r == nil {
		return now, err
	}
	var proven service.Spec
	at := specPath(r.Name, r.ProvenHash)
	if err := json.Unmarshal([]byte(m.read(at)), &proven); err != nil || proven.Hashes().Restart != r.ProvenHash {
		return now, fmt.Errorf("%s is damaged: delete it to go on without a way back", at)
	}
	return proven.WithLivePartsOf(now), nil
}

// userSecrets lists what the service may have repeated in its log, and must not leave the node.
func (m *machine) userSecrets(name service.Name) (values []string) {
	r, err := m.record(name)
	if err != nil || r == nil {
		return nil
	}
	for _, hash := range []string{r.Hashes.Restart, r.ProvenHash} {
		var spec service.Spec
		if json.Unmarshal([]byte(m.read(specPath(name, hash))), &spec) == nil {
			values = append(values, spec.UserSecrets()...)
		}
	}
	return values
}

// dropSpecs deletes a service's kept Specs, but for those with the given hashes.
func (m *machine) dropSpecs(name service.Name, keep ...string) error {
	files, err := m.list(recordDir)
	if err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, hash := range keep {
		kept[specPath(name, hash)] = true
	}
	for _, file := range files {
		if at := path.Join(recordDir, file); strings.HasPrefix(file, string(name)+".") && strings.HasSuffix(file, ".spec") && !kept[at] {
			if err := m.delete(at); err != nil {
				return err
			}
		}
	}
	return nil
}
