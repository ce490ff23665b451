package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
)

func (m *machine) tuneKernel(ctx context.Context, spec service.Spec) error {
	var moduleErrs []error
	for _, module := range spec.Modules {
		// A built-in module cannot be loaded, so a failure matters only if a sysctl then fails.
		if !m.exists("/sys/module/" + strings.ReplaceAll(module, "-", "_")) {
			_, err := m.run(ctx, "modprobe", module)
			moduleErrs = append(moduleErrs, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Sysctls)) {
		if err := m.setSysctl(key, spec.Sysctls[key]); err != nil {
			return errors.Join(append([]error{err}, moduleErrs...)...)
		}
	}
	return nil
}

func (m *machine) setSysctl(key, value string) error {
	path := "/proc/sys/" + key
	if !strings.Contains(key, "/") {
		path = "/proc/sys/" + strings.ReplaceAll(key, ".", "/")
	}
	isSet := func() bool { return slices.Equal(strings.Fields(m.read(path)), strings.Fields(value)) }
	if isSet() {
		return nil
	}
	err := os.WriteFile(m.at(path), []byte(value+"\n"), 0o644)
	if isSet() {
		return nil
	}
	if err == nil {
		err = errors.New("the kernel kept another value")
	}
	return fmt.Errorf("set the sysctl %s to %s: %w", key, value, err)
}
