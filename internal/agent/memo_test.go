package agent

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// The clock cannot be faked for a file's change time, so the test ages a file by waiting until the memo takes it.
func TestMemoFollowsEveryFile(t *testing.T) {
	first, second := filepath.Join(t.TempDir(), "crt"), filepath.Join(t.TempDir(), "key")
	write := func(path, content string) {
		t.Helper()
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var m memo[string]
	reads := 0
	get := func() (value string, read bool) {
		before := reads
		value, _ = m.of(func() (string, error) {
			reads++
			a, errA := os.ReadFile(first)
			b, errB := os.ReadFile(second)
			return string(a) + string(b), errors.Join(errA, errB)
		}, first, second)
		return value, reads > before
	}
	write(first, "a")
	write(second, "b")
	testkit.Eventually(t, "the memo to take the files", func() bool { _, read := get(); return !read })
	if value, _ := get(); value != "ab" {
		t.Errorf("remembered %q", value)
	}
	for _, content := range []string{"c", "d"} {
		write(second, content)
		if value, _ := get(); value != "a"+content {
			t.Errorf("after writing %q: got %q", content, value)
		}
	}
	if err := os.Remove(first); err != nil {
		t.Fatal(err)
	}
	if value, _ := get(); value != "d" {
		t.Errorf("after a deletion: got %q", value)
	}
}
