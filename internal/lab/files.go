package lab

import (
	"bytes"
	"crypto/ed25519"
	_ "embed"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"text/template"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/lab/host"
)

//go:embed cluster.yml.tmpl
var clusterText string

var clusterTemplate = template.Must(template.New(ClusterFile).Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(clusterText))

// writeFiles fills the lab's empty folder. The record comes last, so a lab that opens has all its files.
func (l *Lab) writeFiles() error {
	for _, dir := range []string{StateDir, hostsDir} {
		if err := os.Mkdir(l.Path(dir), 0o700); err != nil {
			return err
		}
	}
	if _, err := writeKeyPair(l.Path(KeyFile)); err != nil {
		return err
	}
	var knownHosts, cluster bytes.Buffer
	for _, h := range l.Hosts {
		public, err := writeKeyPair(l.hostKeyFile(h.Name))
		if err != nil {
			return err
		}
		fmt.Fprintf(&knownHosts, "%s,%s %s", h.Address, h.Name, public)
	}
	err := clusterTemplate.Execute(&cluster, struct {
		*Lab
		User, Key, KnownHosts    string
		ServiceSubnet, PodSubnet string
	}{l, User, l.Path(KeyFile), l.Path(KnownHostsFile), l.perFamily("10.96.0.0/16", "fd00:10:96::/112"), l.perFamily("10.244.0.0/16", "fd00:10:244::/56")})
	if err != nil {
		return err
	}
	err = errors.Join(
		atomicfile.Write(l.Path(KnownHostsFile), knownHosts.Bytes(), 0o644),
		atomicfile.Write(l.Path(ClusterFile), cluster.Bytes(), 0o644),
		atomicfile.Write(l.Path(ConfigFile), []byte("# The lab uses the defaults: an embedded store in the state folder.\n"), 0o644),
	)
	if err != nil {
		return err
	}
	stored, err := json.MarshalIndent(record{recordVersion, l, l.images, l.cgroup}, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(l.Path(recordFile), append(stored, '\n'), 0o644)
}

func writeKeyPair(path string) (authorized []byte, err error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "cke-lab")
	if err != nil {
		return nil, err
	}
	key, err := ssh.NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	authorized = ssh.MarshalAuthorizedKey(key)
	return authorized, errors.Join(os.WriteFile(path, pem.EncodeToMemory(block), 0o600), os.WriteFile(path+".pub", authorized, 0o644))
}

func (l *Lab) hostKeyFile(name string) string { return filepath.Join(l.Dir, hostsDir, name+".key") }

func (l *Lab) hostKeys(name string) (host.Keys, error) {
	private, errPrivate := os.ReadFile(l.hostKeyFile(name))
	public, errPublic := os.ReadFile(l.hostKeyFile(name) + ".pub")
	authorized, errAuthorized := os.ReadFile(l.Path(KeyFile) + ".pub")
	return host.Keys{HostPrivate: private, HostPublic: public, Authorized: authorized}, errors.Join(errPrivate, errPublic, errAuthorized)
}
