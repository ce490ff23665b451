package pki

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

const (
	keyFileTag = "slipway-key-v1:"
	keySize    = 32
)

type sealingKey []byte

func (k sealingKey) fingerprint() string { return service.Digest(append([]byte(keyFileTag), k...)) }

func (k sealingKey) cipher() (cipher.AEAD, error) {
	block, err := aes.NewCipher(k)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func randomKey() []byte {
	key := make([]byte, keySize)
	_, _ = rand.Read(key) // It never fails.
	return key
}

func readKey(path string) (sealingKey, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, 1024))
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	encoded, tagged := strings.CutPrefix(strings.TrimSpace(string(text)), keyFileTag)
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !tagged || err != nil || len(key) != keySize {
		return nil, fmt.Errorf("%s is not a key file that this Slipway can read; restore it from a backup, or correct key-file in config.yml", path)
	}
	return key, nil
}

// ensureKey returns the key in path once it is durable, making it if need be.
func ensureKey(path string) (sealingKey, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createKey(path); err != nil {
			return nil, fmt.Errorf("make the key file: %w", err)
		}
	}
	key, err := readKey(path)
	if err == nil {
		// A racing instance may have linked the file and not yet synced. A read-only mount may refuse, and needs none.
		_ = atomicfile.SyncDir(filepath.Dir(path))
	}
	return key, err
}

func createKey(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := atomicfile.Create(path, 0o600)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.WriteString(KeyFileText(storefile.Key{Secret: randomKey()})); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces the key of an instance that was quicker.
	if err := os.Link(f.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	_ = atomicfile.SyncDir(filepath.Dir(dir)) // dir may be new; if it is not, its parent may be closed to us.
	return atomicfile.SyncDir(dir)
}
