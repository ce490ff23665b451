package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// seal ADDRESS writes ADDRESS.sealed, which echod there serves as its copy of the store.
func seal(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	asLeader(ts, func(ctx context.Context, c *controller) {
		key, err := pki.ReadCopyKey(filepath.Join(ts.Getenv("CKE_STATE_DIR"), "cke.key"))
		ts.Check(err)
		exported, label, err := c.store.LabelledExport(ctx)
		ts.Check(err)
		sealed, err := storefile.Seal(exported, label, key)
		ts.Check(err)
		ts.Check(os.WriteFile(ts.MkAbs(args[0]+".sealed"), sealed, 0o600))
	})
}

// serveCopy answers as a node's shell does.
func serveCopy(w io.Writer, path string) {
	if sealed, err := os.ReadFile(path); err == nil {
		_, _ = fmt.Fprintf(w, "slipway-copy %d\n%s", len(sealed), sealed)
	} else {
		_, _ = fmt.Fprintln(w, "slipway-copy none")
	}
}
