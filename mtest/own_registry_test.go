//go:build mtest

package mtest

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/op/runtime"
)

const ctrOnNode = "/opt/slipway/bin/ctr -n k8s.io "

// w1 runs a containerd 1.6 of its own, which keeps its sandbox image and needs the login set by hand.
func TestOwnRegistry(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1, Workers: 1, Debian12: []string{"w1"}, OwnContainerd: []string{"w1"}})
	s.restConfig()
	builtIn := strings.Fields(s.run("ckecli", "images"))
	archive := filepath.Join(s.TempDir(), "images.tar")
	s.run("ckecli", "images", "export", archive)
	servers := http.NewServeMux()
	servers.Handle("/v2/slipway/", s.exportedImages(archive))
	servers.Handle("/v2/other/", s.busyboxImage("cp1"))
	servers.Handle("/", http.NotFoundHandler())
	account := newLogin("puller")
	s.setCredential(account, "secret")
	url, ca := s.serveTLSInLab("cp1", account.basic(servers))
	host := strings.TrimPrefix(url, "https://")
	pause, coreDNS := host+"/slipway/"+path.Base(builtIn[0]), host+"/slipway/"+path.Base(builtIn[1])
	s.on("w1", fmt.Sprintf(`echo '%s' > /etc/containerd/ca.pem
		printf '%%s\n' '[plugins."io.containerd.grpc.v1.cri".registry.configs."%s"]' 'tls = {ca_file = "/etc/containerd/ca.pem"}' \
			'auth = {username = "puller", password = "secret"}' >> /etc/containerd/config.toml
		systemctl restart containerd`, ca, host))

	s.step("a wrong reference is named, and harms nothing", func(s *scenario) {
		s.awaitDNSFrom(builtIn[1])
		dnsPods := func() string { return s.run("kubectl", "-n", "kube-system", "get", "pods", "-o", "name") }
		pods := dnsPods()
		s.file.Registries = []slipway.Registry{{Host: host, RegistryAccess: slipway.RegistryAccess{CA: ca, Credential: account.user}}}
		s.file.ImagePullSpec = host + "/typo"
		s.figure("until a wrong reference is refused", func() {
			s.wantText(s.refused("ckecli", s.applyArgs()...), "cannot pull "+host+"/typo/pause:1: not found")
		})

		before := s.invocations("images", s.hosts()...)
		s.file.ImagePullSpec, s.file.Images.CoreDNS.ImagePullSpec = host+"/slipway", host+"/other/busybox"
		s.wantText(s.refused("ckecli", s.applyArgs()...), host+"/other/busybox:latest is not a coredns image")
		s.wantText(fmt.Sprint(s.status().Conditions), "update images on", "is not a coredns image")
		tried := s.invocations("images", s.hosts()...)
		maps.DeleteFunc(tried, func(unit, id string) bool { return before[unit] == id })
		if len(tried) != 1 {
			s.Errorf("the change should reach one node, and restarted %v", tried)
		}
		if now := dnsPods(); now != pods {
			s.Fatalf("the pods of cluster DNS were\n%s\nand are\n%s", pods, now)
		}
		s.wantText(s.run("ckecli", "images"), builtIn...)
		s.wantSandbox("unharmed", runtime.PauseImage)
	})

	s.step("sandboxes and DNS run from the registry's images", func(s *scenario) {
		s.file.Images = slipway.Images{CoreDNS: slipway.ImageSource{ImagePullPolicy: corev1.PullAlways}}
		s.figure("moving to the registry", func() { s.apply() })
		s.wantText(s.run("ckecli", "images"), pause, coreDNS)
		s.awaitDNSFrom(coreDNS)
		s.wantSandbox("pulled", pause)
		s.run("ckecli", "smoke-test")
		for _, node := range s.hosts() {
			s.wantText(s.on(node, ctrOnNode+"containers list"), coreDNS)
			// The kubelet's own pull of CoreDNS drops the label, until the service's next look.
			s.eventually("both images are pinned on "+node, func() error {
				pinned := s.on(node, ctrOnNode+`images list -q 'labels."io.cri-containerd.pinned"==pinned'`)
				return unless(strings.Contains(pinned, pause) && strings.Contains(pinned, coreDNS), "only these are:\n%s", pinned)
			})
		}
	})

	s.step("containerd pulls a lost sandbox image with the login", func(s *scenario) {
		s.on("cp1", "systemctl stop cke-images; "+ctrOnNode+"images rm "+pause)
		s.wantSandbox("lost", pause)
		s.wantText(s.on("cp1", ctrOnNode+"images list -q"), pause)
	})

	s.step("containerd unpacks the archive", func(s *scenario) {
		// The pulls found the layers in place, since the built-in images have the same.
		s.copyTo("cp1", archive, "/root/images.tar")
		s.wantText(s.on("cp1", `c="/opt/slipway/bin/ctr -n empty images"; $c import /root/images.tar >&2; $c check -q`), builtIn...)
	})

	s.step("going back needs no registry", func(s *scenario) {
		account.password.Store(new("changed"))
		s.file.ImagePullSpec, s.file.Images = "", slipway.Images{}
		s.apply()
		s.awaitDNSFrom(builtIn[1])
		s.wantSandbox("back", runtime.PauseImage)
	})
}

// exportedImages is a registry that has each image of an archive from `ckecli images export`, under the last part of its name.
func (s *scenario) exportedImages(archive string) http.Handler {
	data, err := os.ReadFile(archive)
	s.must(err)
	files := map[string][]byte{}
	for reader := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		s.must(err)
		files[path.Base(header.Name)], err = io.ReadAll(reader)
		s.must(err)
	}
	var index oci.Index
	s.must(json.Unmarshal(files[oci.ImageIndexFile], &index))
	tags := map[string]string{}
	for _, image := range index.Manifests {
		name, tag, _ := strings.Cut(path.Base(image.Annotations["io.containerd.image.name"]), ":")
		tags["/v2/slipway/"+name+"/manifests/"+tag] = image.Digest.Encoded()
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, tagged := tags[r.URL.Path]
		if !tagged {
			name = strings.TrimPrefix(path.Base(r.URL.Path), "sha256:")
		}
		content, found := files[name]
		if !found {
			http.NotFound(w, r)
			return
		}
		if document := (struct{ MediaType string }{}); json.Unmarshal(content, &document) == nil {
			w.Header().Set("Content-Type", document.MediaType)
		}
		w.Header().Set("Docker-Content-Digest", "sha256:"+name)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
}

// awaitDNSFrom goes by what the kubelets say that they run.
func (s *scenario) awaitDNSFrom(image string) {
	s.Helper()
	s.eventually("both pods of cluster DNS run from "+image, func() error {
		got := s.run("kubectl", "-n", "kube-system", "get", "pods", "-o", `jsonpath={range .items[*].status.containerStatuses[*]}{.image} {.ready};{end}`)
		return unless(got == strings.Repeat(image+" true;", 2), "they are %s", got)
	})
}

// wantSandbox starts a pod on cp1, and asks containerd what its sandbox is made from.
func (s *scenario) wantSandbox(pod, image string) {
	s.Helper()
	s.run("kubectl", "run", pod, "--image", runtime.PauseImage, "--image-pull-policy=Never", "--overrides", `{"spec": {"nodeName": "cp1"}}`)
	s.run("kubectl", "wait", "--for=condition=Ready", "--timeout=1m", "pod/"+pod)
	s.wantText(s.on("cp1", ctrOnNode+`containers list 'labels."io.cri-containerd.kind"==sandbox,labels."io.kubernetes.pod.name"==`+pod+`'`), image)
}
