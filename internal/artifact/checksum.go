package artifact

import (
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/release"
)

const (
	checksumSuffix  = ".sha256"
	maxChecksumSize = 1 << 20
)

// findChecksum reads a bare digest, or the sha256sum line for one of names.
// Other lines, such as PGP armour, are ignored.
func findChecksum(text string, names ...string) (digest string, ok bool) {
	if bare := strings.TrimSpace(text); isDigest(bare) {
		return strings.ToLower(bare), true
	}
	for line := range strings.Lines(text) {
		f := strings.Fields(line)
		if len(f) == 2 && isDigest(f[0]) && slices.Contains(names, path.Clean(strings.TrimPrefix(f[1], "*"))) {
			return strings.ToLower(f[0]), true
		}
	}
	return "", false
}

func isDigest(s string) bool {
	if len(s) != 64 {
		return false
	}
	_, err := hex.DecodeString(s)
	return err == nil
}

func readChecksumBeside(program string, p release.Program) (string, error) {
	file := program + checksumSuffix
	remedy := "check the program, then run `sha256sum " + p.Name + " > " + filepath.Base(file) + "` in its folder"
	f, _, err := openRegular(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", permanentf("%s is missing: %s", file, remedy)
	}
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, maxChecksumSize))
	if err != nil {
		return "", err
	}
	names := []string{p.Name}
	if a := assetOf(p); a.folder == "" {
		names = append(names, a.name()) // so that runc's official list can be used as it is
	}
	digest, ok := findChecksum(string(text), names...)
	if !ok {
		return "", permanentf("%s holds no SHA-256 for %s: %s", file, p.Name, remedy)
	}
	return digest, nil
}
