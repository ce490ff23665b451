//go:build mtest

package mtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

func TestTransfers(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, Spare: 1})
	mirror, account := s.programMirror(), newLogin("mirror")
	mirror.node, mirror.spoilt = s.address("cp1"), "kube-proxy"
	url, ca := s.serveTLSInLab("cp1", account.basic(mirror))
	s.setCredential(account, oddPassword)
	s.file.Artifacts = slipway.Artifacts{Mirror: url, CA: ca, Credential: "mirror", Delivery: slipway.DeliveryPull}

	s.step("a node pulls, and is sent what the mirror gets wrong", func(s *scenario) {
		printed := s.apply("--loglevel=debug")
		s.wantNodesReady()
		story := s.transfers()
		s.wantText(story, "could not pull kube-proxy", "has the digest", "the controller sends kube-proxy")
		if n := strings.Count(story, "the controller sends"); n != 1 {
			s.Errorf("the controller stood in for the mirror %d times", n)
		}
		s.wantText(mirror.pulled(), "kube-apiserver", "kubelet", "etcd-v", "containerd-static", "cni-plugins", "coredns_", "runc.")
		s.wantProgramsIntact("cp1")

		printed += story + s.run("ckecli", "status", "-o", "full") + s.run("ckecli", "cluster", "get") +
			s.on("cp1", "journalctl --no-pager -a; ps axww") + s.on("cp1", "grep -rsF "+passwordMark+" /etc /var/lib/slipway || true")
		for line := range strings.Lines(printed) {
			if strings.Contains(line, passwordMark) {
				s.Errorf("the password shows in: %s", line)
			}
		}
	})

	s.step("the next leader goes on with a push", func(s *scenario) {
		s.setNodes([]string{"cp1"}, []string{"s1"})
		s.file.Artifacts.Delivery, s.file.Artifacts.PushLimitMbps = slipway.DeliveryPush, 10
		first := s.background("ckecli", s.applyArgs()...)
		s.awaitOn("s1", "find /opt/slipway/incoming -name '*.containerd.*' -size +3M", "containerd")
		s.signal(first, syscall.SIGKILL)
		s.awaitExit(first)

		s.file.Artifacts.PushLimitMbps = 0
		s.apply()
		s.wantText(s.transfers(), "containerd goes on at")
		if story := s.transfers(); strings.Contains(story, "starts again") {
			s.Error(story)
		}
		s.wantProgramsIntact("s1")
		s.wantNodesReady()
	})
}

// transfers returns what the records say of them.
func (s *scenario) transfers() string {
	var story strings.Builder
	for _, r := range s.records() {
		if r.Operation == "program-send" {
			fmt.Fprintln(&story, r.Info, r.Error)
		}
	}
	return story.String()
}

func (s *scenario) wantProgramsIntact(host string) {
	s.Helper()
	wrong := s.on(host, `cd /opt/slipway; ls -A incoming; cd programs; sha256sum */* | awk 'index($2, $1) != 1'`)
	if wrong != "" {
		s.Errorf("unfinished or damaged on %s:\n%s", host, wrong)
	}
}

// programMirror serves the lab's programs in the layout of the official downloads.
type programMirror struct {
	files map[string][]byte
	// node gets the file named spoilt with one wrong byte.
	node, spoilt string

	mu     sync.Mutex
	toNode []string
}

func (s *scenario) programMirror() *programMirror {
	versions, err := release.For(s.lab.KubernetesVersion)
	s.must(err)
	m := &programMirror{files: map[string][]byte{}}
	add := func(name string, content func(folder string) []byte, list func(file string) string) {
		url, folder, err := artifact.Locate("", versions.Program(name, runtime.GOARCH))
		s.must(err)
		file := strings.TrimPrefix(url, "https:/")
		m.files[file] = content(folder)
		m.files[list(file)] = []byte(service.Digest(m.files[file]) + "  " + path.Base(file) + "\n")
	}
	beside := func(name string) func(string) string {
		return func(file string) string {
			return path.Join(path.Dir(file), strings.Replace(name, "*", path.Base(file), 1))
		}
	}
	for _, name := range release.Kubernetes.Programs() {
		add(name, func(string) []byte { return s.readProgram(name) }, beside("*.sha256"))
	}
	add("runc", func(string) []byte { return s.readProgram("runc") }, beside("runc.sha256sum"))
	for component, list := range map[release.Component]string{
		release.Etcd: "SHA256SUMS", release.Containerd: "*.sha256sum", release.CNI: "*.sha256", release.CoreDNS: "*.sha256",
	} {
		add(component.Programs()[0], func(folder string) []byte { return s.archiveOf(folder, component.Programs()) }, beside(list))
	}
	return m
}

func (s *scenario) readProgram(name string) []byte {
	content, err := os.ReadFile(s.program(name))
	s.must(err)
	return content
}

func (s *scenario) archiveOf(folder string, programs []string) []byte {
	var out bytes.Buffer
	zip, err := gzip.NewWriterLevel(&out, gzip.NoCompression)
	s.must(err)
	archive := tar.NewWriter(zip)
	for _, name := range programs {
		content := s.readProgram(name)
		s.must(archive.WriteHeader(&tar.Header{Name: folder + "/" + name, Size: int64(len(content)), Mode: 0o755}))
		_, err := archive.Write(content)
		s.must(err)
	}
	s.must(errors.Join(archive.Close(), zip.Close()))
	return out.Bytes()
}

func (m *programMirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	content, found := m.files[r.URL.Path]
	if !found {
		http.NotFound(w, r)
		return
	}
	if client, _, _ := net.SplitHostPort(r.RemoteAddr); client == m.node {
		m.mu.Lock()
		m.toNode = append(m.toNode, path.Base(r.URL.Path))
		m.mu.Unlock()
		if path.Base(r.URL.Path) == m.spoilt {
			content = bytes.Clone(content)
			content[len(content)/2]++
		}
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func (m *programMirror) pulled() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(m.toNode, " ")
}

// serveTLSInLab is serveInLab with a self-signed certificate, which it returns in PEM.
func (s *scenario) serveTLSInLab(host string, handler http.Handler) (url, ca string) {
	listener, err := s.lab.Listen(s.Context(), host)
	s.must(err)
	address, _, err := net.SplitHostPort(listener.Addr().String())
	s.must(err)
	public, key, err := ed25519.GenerateKey(rand.Reader)
	s.must(err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(address)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	s.must(err)
	server := &httptest.Server{
		Listener: listener, Config: &http.Server{Handler: handler},
		TLS: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}},
	}
	server.StartTLS()
	s.Cleanup(server.Close)
	return server.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
}
