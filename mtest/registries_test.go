//go:build mtest

package mtest

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// oddPassword has all that a URL, TOML or systemd would take for syntax. Any leak of it shows passwordMark.
const (
	passwordMark = "Zq7secret"
	oddPassword  = passwordMark + ` p@ss:"$HOME'%h\/#ü`
)

func TestRegistriesAndProxy(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1})
	image := s.busyboxImage("cp1")
	// A user's name is also that of its credential.
	mirrorLogin, farLogin, proxyLogin := newLogin("mirror"), newLogin("far"), newLogin("proxy")
	mirror := s.serveInLab("cp1", mirrorLogin.basic(image))
	// Only the proxy leads here. The certificate is valid for names under example.com.
	const farHost = "far.example.com"
	far := httptest.NewTLSServer(farLogin.bearer("https://"+farHost, image))
	t.Cleanup(far.Close)
	proxy := &connectProxy{login: proxyLogin, name: farHost + ":443", to: far.Listener.Addr().String()}

	s.file.HTTPProxy = &slipway.HTTPProxy{URL: s.serveInLab("cp1", proxy), Credential: "proxy"}
	s.file.Registries = []slipway.Registry{
		{Host: "mirrored.invalid", Mirrors: []slipway.RegistryMirror{{URL: mirror, RegistryAccess: slipway.RegistryAccess{Credential: "mirror"}}}},
		{Host: farHost, RegistryAccess: slipway.RegistryAccess{
			Credential: "far", CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: far.Certificate().Raw})),
		}},
	}
	for _, l := range []*login{mirrorLogin, farLogin, proxyLogin} {
		s.setCredential(l, oddPassword)
	}
	// The controller must reach etcd and the API server through SSH, whatever its own environment says.
	s.env = []string{"HTTP_PROXY=" + s.file.HTTPProxy.URL, "HTTPS_PROXY=" + s.file.HTTPProxy.URL}
	printed := s.run("ckecli", "plan", s.save()) + s.apply("--loglevel=debug")
	s.env = nil

	s.step("a mirror that demands a login", func(s *scenario) { s.wantPulled("mirrored", "mirrored.invalid") })
	s.step("a registry behind the proxy, with a private CA and tokens", func(s *scenario) { s.wantPulled("far", farHost) })

	s.step("a new mirror restarts nothing", func(s *scenario) {
		before := s.invocations("*", "cp1")
		s.file.Registries = append(s.file.Registries, slipway.Registry{Host: "later.invalid:5000", Mirrors: s.file.Registries[0].Mirrors})
		printed += s.apply()
		s.wantPulled("later", "later.invalid:5000")
		if after := s.invocations("*", "cp1"); !maps.Equal(before, after) {
			s.Fatalf("the units were %v, and are %v", before, after)
		}
	})

	s.step("new passwords and extra names roll out", func(s *scenario) {
		config := s.restConfig()
		config.Host, config.Dial = "https://"+s.address("cp1")+":6443", s.lab.DialContext
		verifyAs := func(name string) error {
			config.ServerName = name
			client, err := typedcorev1.NewForConfig(config)
			s.must(err)
			_, err = client.Nodes().List(s.Context(), metav1.ListOptions{})
			return err
		}
		names := []string{"api.invalid", "192.0.2.77"}
		s.wantText(fmt.Sprint(verifyAs(names[0])), "certificate is valid for")

		s.setCredential(farLogin, oddPassword+"2")
		s.setCredential(proxyLogin, oddPassword+"3")
		s.file.APIExtraNames = names
		planned := s.run("ckecli", "plan", s.save())
		s.wantText(planned, "update containerd on cp1", "credential far", "update kube-apiserver on cp1", names[0])
		printed += planned + s.apply()
		for _, name := range names {
			s.must(verifyAs(name))
		}
		s.wantPulled("rotated", farHost)
	})

	s.step("nothing else went to the proxy", func(s *scenario) {
		if used, strays := proxy.seen(); used == 0 || len(strays) > 0 {
			s.Fatalf("the proxy carried %d connections, and was also asked for %v", used, strays)
		}
	})

	s.step("no password shows", func(s *scenario) {
		for _, command := range []string{"status -o full", "history", "cluster get", "cluster history", "credential list"} {
			printed += s.run("ckecli", strings.Fields(command)...)
		}
		printed += s.on("cp1", `journalctl --no-pager -a; ps axww; systemctl cat 'cke-*'; systemctl show 'cke-*'; cat /var/lib/slipway/services/*`)
		marks := []string{passwordMark, base64.StdEncoding.EncodeToString([]byte("mirror:" + oddPassword))[:20], base64.StdEncoding.EncodeToString([]byte("far:" + oddPassword))[:16]}
		for line := range strings.Lines(printed) {
			for _, mark := range marks {
				if strings.Contains(line, mark) {
					s.Errorf("a password shows in: %s", line)
				}
			}
		}
		holders := s.on("cp1", "grep -rlF -e "+strings.Join(marks, " -e ")+" /etc /var/lib/slipway | xargs stat -c '%a %U'")
		if holders != "600 root\n600 root" {
			s.Fatalf("the files with passwords are:\n%s", holders)
		}
	})

	s.step("taking them out leaves nothing", func(s *scenario) {
		s.file.HTTPProxy, s.file.Registries = nil, nil
		s.apply()
		left := s.on("cp1", `find /etc/containerd/certs.d -type f; grep -rlE 'auth = |HTTPS_PROXY=' /etc/slipway || true
			tr '\0' '\n' < /proc/`+s.mainPID("cp1", "containerd")+`/environ | grep -i _proxy || true`)
		if left != "" {
			s.Fatalf("left behind:\n%s", left)
		}
	})
}

func (s *scenario) setCredential(l *login, password string) {
	s.Helper()
	l.password.Store(&password)
	set := s.command("ckecli", "credential", "set", l.user, "--username", l.user)
	set.Stdin = strings.NewReader(password + "\n")
	_, err := output(set)
	s.must(err)
}

// serveInLab returns the URL at which a host reaches the handler.
func (s *scenario) serveInLab(host string, handler http.Handler) string {
	listener, err := s.lab.Listen(s.Context(), host)
	s.must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	s.Cleanup(server.Close)
	return server.URL
}

// wantPulled runs a pod whose image only that registry can have given, and reads its log and enters it.
func (s *scenario) wantPulled(name, registry string) {
	s.Helper()
	pods := s.api().Pods("default")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: name, Image: registry + "/busybox:" + name, ImagePullPolicy: corev1.PullAlways,
		Command: []string{"/busybox", "sh", "-c", "echo hello from " + name + "; exec /busybox sleep inf"},
	}}}}
	s.eventually("the pod is created", func() error {
		_, err := pods.Create(s.Context(), pod, metav1.CreateOptions{})
		return err
	})
	s.eventually("the pod logs", func() error {
		pod, err := pods.Get(s.Context(), name, metav1.GetOptions{})
		s.must(err)
		for _, c := range pod.Status.ContainerStatuses {
			if w := c.State.Waiting; w != nil && strings.Contains(w.Reason, "ImagePull") {
				s.Fatalf("%s: %s\n%s", w.Reason, w.Message, s.on("cp1", "journalctl --no-pager -n 30 -u cke-containerd"))
			}
		}
		text, err := pods.GetLogs(name, &corev1.PodLogOptions{}).DoRaw(s.Context())
		return unless(strings.Contains(string(text), "hello from "+name), "the log is %q: %v", text, err)
	})
	s.wantText(s.run("kubectl", "exec", name, "--", "/busybox", "hostname"), name)
}
