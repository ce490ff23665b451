package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnInstanceSharesNothingWithTheDefault(t *testing.T) {
	shared := write(t, "endpoints: [http://127.0.0.1:1]\n")
	t.Setenv("CKE_CONFIG", shared)
	t.Setenv("CKE_STATE_DIR", "/state")
	parent := filepath.Dir(shared)
	if err := os.Mkdir(filepath.Join(parent, "prod"), 0o700); err != nil {
		t.Fatal(err)
	}
	got, err := loadInstance(parent, "prod", "", "")
	if err != nil || !got.Embedded() || got.StateDir != "/var/lib/cke-instances/prod" || got.KeyFile != "/var/lib/cke-instances/prod/cke.key" {
		t.Errorf("without a config file: %+v, %v", got, err)
	}
	if err := os.WriteFile(filepath.Join(parent, "prod", "config.yml"), []byte("prefix: /prod/\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := loadInstance(parent, "prod", "", ""); err != nil || got.Prefix != "/prod/" {
		t.Errorf("with its own config file: %+v, %v", got, err)
	}
	if got, err := loadInstance(parent, "prod", shared, "/named"); err != nil || got.Embedded() || got.StateDir != "/named" {
		t.Errorf("with both flags: %+v, %v", got, err)
	}
}

func TestBadInstances(t *testing.T) {
	parent := filepath.Dir(write(t, ""))
	for name, want := range map[string]string{
		"prdo": "no instance prdo", "..": "cannot name", "a/b": "cannot name", "config.yml": "cannot name", "-x": "cannot name",
		"prod\n": "cannot name", strings.Repeat("a", 64): "cannot name",
	} {
		if _, err := loadInstance(parent, name, "", ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", name, err)
		}
	}
}
