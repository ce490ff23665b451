package ssh

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // The format of hashed host names prescribes it.
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"

	gossh "golang.org/x/crypto/ssh"
)

var defaultKnownHostsFiles = []string{"~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts"}

// The markers that may begin a line.
const (
	markerAuthority = "cert-authority"
	markerRevoked   = "revoked"
)

// knownHosts reads known_hosts files, and parses each again only when it changes. x/crypto's
// knownhosts will not do: it refuses a whole file for one line that OpenSSH skips, and cannot list a host's entries.
type knownHosts struct {
	mu    sync.Mutex
	files map[string]*knownFile
}

type knownFile struct {
	info fs.FileInfo
	// named holds the entries that list plain names only; the others have to be tried one by one.
	named    map[string][]entry
	patterns []entry
	hashed   []hashedEntry
	// hashing guards the MACs of hashed.
	hashing sync.Mutex
	// matches remembers the outcome of those tries, by name.
	matches sync.Map
}

// An entry is a line of a known_hosts file, or a pin if it has no file.
type entry struct {
	marker string
	hosts  []string
	key    gossh.PublicKey
	file   string
	line   int
}

// A hashedEntry keeps its keyed MAC, since a fleet tries thousands of names on each of thousands of lines.
type hashedEntry struct {
	entry
	mac hash.Hash
	sum []byte
}

// lookup returns the entries for a name, which is "host" or "[host]:port".
func (k *knownHosts) lookup(listed []string, name string) ([]entry, error) {
	paths := listed
	if len(listed) == 0 {
		paths = defaultKnownHostsFiles
	}
	var found []entry
	for _, path := range paths {
		file, err := k.load(ExpandHome(path))
		if len(listed) == 0 && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read the known host keys: %w; mend that file, or list others in ssh.known_hosts_files", err)
		}
		found = append(found, file.named[name]...)
		found = append(found, file.match(name)...)
	}
	return found, nil
}

func (k *knownHosts) load(path string) (*knownFile, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if old := k.files[path]; old != nil && os.SameFile(old.info, info) && old.info.Size() == info.Size() && old.info.ModTime().Equal(info.ModTime()) {
		return old, nil
	}
	data, err := readFile(path, 64<<20)
	if err != nil {
		return nil, err
	}
	file := &knownFile{info: info, named: map[string][]entry{}}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if e, ok := parseEntry(line); ok {
			e.file, e.line = path, i+1
			file.add(e)
		}
	}
	if k.files == nil {
		k.files = map[string]*knownFile{}
	}
	k.files[path] = file
	return file, nil
}

// parseEntry reads "[@marker] hosts type key [comment]". gossh.ParseKnownHosts refuses comments of several words.
func parseEntry(line []byte) (e entry, ok bool) {
	fields := strings.Fields(string(line))
	if len(fields) > 0 && fields[0][0] == '@' {
		e.marker, fields = fields[0][1:], fields[1:]
		if e.marker != markerAuthority && e.marker != markerRevoked {
			return e, false
		}
	}
	if len(fields) < 3 || fields[0][0] == '#' {
		return e, false
	}
	blob, err := base64.StdEncoding.DecodeString(fields[2])
	if err != nil {
		return e, false
	}
	e.hosts = strings.Split(fields[0], ",")
	e.key, err = gossh.ParsePublicKey(blob)
	return e, err == nil
}

func (f *knownFile) add(e entry) {
	if len(e.hosts) == 1 {
		if mac, sum := parseHashed(e.hosts[0]); mac != nil {
			f.hashed = append(f.hashed, hashedEntry{e, mac, sum})
			return
		}
	}
	if strings.ContainsAny(strings.Join(e.hosts, ""), "|*?!") {
		f.patterns = append(f.patterns, e)
		return
	}
	for _, host := range e.hosts {
		host = strings.ToLower(host)
		f.named[host] = append(f.named[host], e)
	}
}

func (f *knownFile) match(name string) []entry {
	if found, ok := f.matches.Load(name); ok {
		return found.([]entry)
	}
	var found []entry
	for _, e := range f.patterns {
		if e.covers(name) {
			found = append(found, e)
		}
	}
	f.hashing.Lock()
	defer f.hashing.Unlock()
	text, sum := []byte(name), make([]byte, 0, sha1.Size)
	for _, e := range f.hashed {
		e.mac.Reset()
		if e.mac.Write(text); bytes.Equal(e.mac.Sum(sum), e.sum) {
			found = append(found, e.entry)
		}
	}
	f.matches.Store(name, found)
	return found
}

func (e entry) covers(name string) bool {
	covered := false
	for _, host := range e.hosts {
		pattern, negated := strings.CutPrefix(host, "!")
		if matchHost(pattern, name) {
			if negated {
				return false
			}
			covered = true
		}
	}
	return covered
}

// Only * and ? are special in a host pattern.
var quoteGlob = strings.NewReplacer(`[`, `\[`, `]`, `\]`, `\`, `\\`)

func matchHost(pattern, name string) bool {
	if mac, sum := parseHashed(pattern); mac != nil {
		mac.Write([]byte(name))
		return bytes.Equal(mac.Sum(nil), sum)
	}
	matched, _ := path.Match(quoteGlob.Replace(strings.ToLower(pattern)), name)
	return matched
}

// parseHashed reads "|1|salt|sum". For any other pattern the MAC is nil.
func parseHashed(pattern string) (mac hash.Hash, sum []byte) {
	hashed, ok := strings.CutPrefix(pattern, "|1|")
	encodedSalt, encodedSum, _ := strings.Cut(hashed, "|")
	salt, saltErr := base64.StdEncoding.DecodeString(encodedSalt)
	sum, sumErr := base64.StdEncoding.DecodeString(encodedSum)
	if !ok || saltErr != nil || sumErr != nil {
		return nil, nil
	}
	return hmac.New(sha1.New, salt), sum
}
