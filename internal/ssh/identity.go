package ssh

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	gossh "golang.org/x/crypto/ssh"
)

const maxKeySize = 1 << 20

var defaultKeyFiles = []string{"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}

// identities names the files to log in with at one host.
type identities struct {
	// own is the host's key_file, and listed is ssh.key_files.
	own    string
	listed []string
	// The rest is IdentityFile, CertificateFile and IdentitiesOnly.
	configured, certificates []string
	only                     bool
}

// A keyFile may be missing unless a field of the cluster file names it.
type keyFile struct {
	path, field string
	// wanted means that it is worth asking for its passphrase even if there are other keys.
	wanted bool
}

func (i identities) files() (files []keyFile) {
	add := func(field string, wanted bool, paths ...string) {
		for _, path := range paths {
			files = append(files, keyFile{ExpandHome(path), field, wanted})
		}
	}
	if i.own != "" {
		add("key_file", true, i.own)
	}
	add("ssh.key_files", len(files) == 0, i.listed...)
	add("", len(files) == 0, i.configured...)
	// Unlike OpenSSH, an IdentityFile under `Host *` does not hide the default keys.
	if len(files) == 0 || i.own == "" && len(i.listed) == 0 && !i.only {
		add("", false, defaultKeyFiles...)
	}
	return files
}

var errLocked = errors.New("the key has a passphrase")

// readKey reads a private key. If it has a passphrase, or the file holds only the public half, it looks among those held by the ssh-agent.
func readKey(path string, held []gossh.Signer) (gossh.Signer, error) {
	data, err := readFile(path, maxKeySize)
	if err != nil {
		return nil, err
	}
	signer, err := gossh.ParsePrivateKey(data)
	if err == nil {
		return signer, nil
	}
	locked, isLocked := errors.AsType[*gossh.PassphraseMissingError](err)
	// PEM files encrypt the public half too, and keys on a token cannot be read at all.
	candidates := []gossh.PublicKey{readPublicKey(path), readPublicKey(path + ".pub")}
	if isLocked && locked.PublicKey != nil {
		candidates = []gossh.PublicKey{locked.PublicKey}
	}
	for _, public := range candidates {
		if i := indexOfKey(held, public); i >= 0 {
			return held[i], nil
		}
	}
	if !isLocked {
		return nil, fmt.Errorf("%s is not a private key that can be used (%w)", path, err)
	}
	return nil, errorOf(errLocked, "%s has a passphrase and no ssh-agent holds it: run `ssh-add %[1]s`, or run ckecli on a terminal and type it", path)
}

// readPublicKey returns nil if the file holds none.
func readPublicKey(path string) gossh.PublicKey {
	text, _ := readFile(path, maxKeySize)
	public, _, _, _, _ := gossh.ParseAuthorizedKey(text)
	return public
}

// addFiles returns the files that stayed locked.
func (k *keyring) addFiles(files []keyFile, held []gossh.Signer, passphrases *Passphrases) (locked []keyFile, _ error) {
	for _, file := range files {
		signer, err := readKey(file.path, held)
		if errors.Is(err, errLocked) && file.wanted {
			if signer = passphrases.unlock(file.path); signer != nil {
				err = nil
			}
		}
		switch {
		case err == nil:
			k.add(signer, file.path)
			continue
		case errors.Is(err, errLocked):
			locked = append(locked, file)
		case file.field != "":
			return nil, fmt.Errorf("%s: %w", file.field, err)
		case !file.wanted && errors.Is(err, fs.ErrNotExist):
			continue
		}
		k.note(err.Error())
	}
	return locked, nil
}

// certify puts each certificate just before its key, which may also be one that the ssh-agent holds.
func (k *keyring) certify(i identities, held []gossh.Signer) {
	paths := slices.Clone(i.certificates)
	for _, file := range i.files() {
		paths = append(paths, strings.TrimSuffix(file.path, ".pub")+"-cert.pub")
	}
	for n, path := range paths {
		path = ExpandHome(path)
		cert, ok := readPublicKey(path).(*gossh.Certificate)
		if !ok {
			if n < len(i.certificates) {
				k.note(path + " is missing, or is not a certificate")
			}
			continue
		}
		if cert.ValidBefore < uint64(time.Now().Unix()) { //nolint:gosec // The clock is past 1970.
			k.note("the certificate " + path + " has expired: have it renewed")
			continue
		}
		if j := indexOfKey(held, cert.Key); j >= 0 {
			k.add(held[j], originAgent)
		}
		if j := indexOfKey(k.signers, cert.Key); j >= 0 && indexOfKey(k.signers, cert) < 0 {
			if signer, err := gossh.NewCertSigner(cert, k.signers[j]); err == nil {
				k.signers, k.names = slices.Insert(k.signers, j, signer), slices.Insert(k.names, j, "the certificate "+path)
			}
		}
	}
}
