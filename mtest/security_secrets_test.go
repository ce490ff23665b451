//go:build mtest

package mtest

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// visibleMarker is no secret, and is put where each place will show it. Finding it proves the search.
const visibleMarker = "plainly-visible-marker"

// The places that are documented to show some of the cluster file. The first holds all of it.
const (
	inStore     = "the store's export"
	inJournal   = "the journal"
	inUnits     = "the units"
	inOpenFiles = "the files that anyone may read"
	inProcesses = "the command lines"
)

const daemonHTTP = "127.0.0.1:10180"

// secretsHunt gathers what a cluster gives away.
type secretsHunt struct {
	canaries
	// places holds the outputs by name, and held what those who are trusted with the secrets can read.
	places map[string]string
	held   string
	// refuser turns down every login, and counts them.
	refuser  string
	refusals atomic.Int64
}

func TestSecretsStayHidden(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 1})
	h := &secretsHunt{places: map[string]string{}}
	stopSampling := s.sampleProcesses(s.hosts()...)
	h.refuser = s.serveInLab("cp1", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		h.refusals.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	h.useStoreWithPassword(s)
	h.plantSettings(s)
	daemon := s.daemon("--loglevel=debug", "--http", daemonHTTP)

	s.step("a bootstrap", h.bootstrap)
	// Whatever goes wrong in these, the search is still worth its result.
	part := func(name string, body func(*scenario)) {
		t.Run(name, func(t *testing.T) { body(&scenario{T: t, lab: s.lab, file: s.file}) })
	}
	part("a change", h.change)
	part("refused Secrets", h.refuseSecrets)
	part("components that repeat a secret as they fail", h.failComponents)
	part("refused logins", h.refuseLogins)
	part("a repair command that repeats its password", h.failRepair)

	h.gather(s)
	h.places["the daemon's log"] = daemon.log()
	for machine, lines := range stopSampling() {
		h.places[inProcesses+" on "+machine] = lines
	}
	s.step("nothing shows but the marker", h.search)
}

// ckecli runs a command at debug level, which must exit with that code, and keeps what it printed.
func (h *secretsHunt) ckecli(s *scenario, code int, args ...string) string {
	s.Helper()
	cmd := s.command("ckecli", append([]string{"--loglevel=debug"}, args...)...)
	text, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		s.Fatalf("ckecli %s should exit with %d, but gave %v:\n%s", strings.Join(args, " "), code, err, text)
	}
	place := "ckecli's other output"
	if slices.Contains([]string{"plan", "status", "history", "sync"}, args[0]) {
		place = "ckecli " + args[0]
	}
	h.places[place] += string(text)
	return string(text)
}

// look keeps the status and the plan of this moment.
func (h *secretsHunt) look(s *scenario) {
	for _, command := range []string{"status", "status -o table", "status -o full", "plan", "resource status", "resource status -o json"} {
		h.ckecli(s, 0, strings.Fields(command)...)
	}
}

// write returns the path of a new file, which is alone in its folder. Its author is trusted with it.
func (h *secretsHunt) write(s *scenario, format string, args ...any) string {
	path, content := filepath.Join(s.TempDir(), "input.yml"), fmt.Sprintf(format, args...)
	s.must(os.WriteFile(path, []byte(content), 0o600))
	h.held += content
	return path
}

const storeConfig = "endpoints: [http://127.0.0.1:2379]\nusername: root\npassword: %s\n"

func (h *secretsHunt) useStoreWithPassword(s *scenario) {
	s.useExternalStore()
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"127.0.0.1:2379"}, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return s.lab.DialContext(ctx, "tcp", address)
		})},
	})
	s.must(err)
	defer func() { _ = etcd.Close() }()
	password := h.plant("the store's password")
	_, err = etcd.UserAdd(s.Context(), "root", password)
	s.must(err)
	_, err = etcd.UserGrantRole(s.Context(), "root", "root")
	s.must(err)
	_, err = etcd.AuthEnable(s.Context())
	s.must(err)
	s.run("cp", h.write(s, storeConfig, password), s.lab.Path(lab.ConfigFile))
}

// login stores a credential. The search must find those that nodes keep in their files, where they are encoded.
func (h *secretsHunt) login(s *scenario, l *login, onNodes bool) {
	password := h.plant("the credential "+l.user) + " /+@"
	if s.setCredential(l, password); !onNodes {
		h.held += password
	}
}

func (h *secretsHunt) plantSettings(s *scenario) {
	mirror := newLogin("mirror")
	h.login(s, mirror, false)
	h.login(s, newLogin("s3"), false)
	h.login(s, newLogin("proxy"), true)
	h.login(s, newLogin("registry"), true)
	h.ckecli(s, 0, "ssh-key")

	f := s.file
	// To pull, the nodes are given the logins of both the mirror and the proxy.
	f.Artifacts = slipway.Artifacts{Mirror: s.serveInLab("cp1", mirror.basic(s.programMirror())), Credential: "mirror", Delivery: slipway.DeliveryPull}
	f.HTTPProxy = &slipway.HTTPProxy{URL: h.refuser, Credential: "proxy"}
	f.Registries = []slipway.Registry{{Host: "registry.invalid", RegistryAccess: slipway.RegistryAccess{Credential: "registry"}}}
	f.Logging = slipway.Logging{Level: new(2), VModule: visibleMarker + "=1"}
	for name, p := range map[string]*slipway.ServiceParams{
		"etcd": &f.Options.Etcd.ServiceParams, "kube-apiserver": &f.Options.APIServer.ServiceParams,
		"kubelet": &f.Options.Kubelet.ServiceParams, "containerd": &f.Options.Containerd,
	} {
		p.ExtraEnv = map[string]string{"LOGIN": h.plant("the environment of "+name, inStore)}
	}
}

const secretManifest = "{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: default}, %s}\n"

func (h *secretsHunt) bootstrap(s *scenario) {
	encoded := base64.StdEncoding.EncodeToString([]byte(h.plant("a Secret's data")))
	h.ckecli(s, 0, "resource", "set", h.write(s, secretManifest, "login", "data: {a: "+encoded+"}, stringData: {b: "+h.plant("a Secret's stringData")+"}"))
	h.ckecli(s, 0, "plan", s.save())
	h.ckecli(s, 0, s.applyArgs()...)
	administrator := string(s.restConfig().KeyData)
	h.addKeys(s, "an administrator's key", administrator)
	h.held += administrator
	s.wantText(s.run("kubectl", "get", "secret", "login", "-o", "json"), encoded)
	h.look(s)
}

func (h *secretsHunt) change(s *scenario) {
	h.ckecli(s, 0, "pause")
	changed := h.plant("a changed Secret")
	h.ckecli(s, 0, "resource", "set", h.write(s, secretManifest, "login", "stringData: {b: "+changed+"}"))
	kubelet := &s.file.Options.Kubelet
	h.held += s.on("w1", "cat /var/lib/slipway/services/kubelet.env")
	kubelet.ExtraEnv["LOGIN"] = h.plant("a changed environment", inStore)
	kubelet.ExtraFiles = []slipway.ExtraFile{{Path: "/etc/kubernetes/login", Content: h.plant("an extra file", inStore)}}
	kubelet.Config = s.withKeys(kubelet.Config, fmt.Sprintf(`{"staticPodURLHeader":{"Authorization":[%q]}}`, h.plant("the kubelet's header", inStore)))
	kubelet.Logging.VModule = visibleMarker + "=2"
	s.wantText(h.ckecli(s, 0, "plan", s.save()), "apply Secret/default/login", "env LOGIN=(hidden, new)", "Authorization")
	h.ckecli(s, 0, "resume")
	h.ckecli(s, 0, s.applyArgs("--yes")...)
	s.wantText(s.run("kubectl", "get", "secret", "login", "-o", "json"), base64.StdEncoding.EncodeToString([]byte(changed)))

	h.ckecli(s, 0, "sync", "set", filepath.Dir(h.write(s, secretManifest, visibleMarker, "stringData: {a: "+h.plant("a Secret of a sync")+"}")))
	next := filepath.Dir(h.write(s, secretManifest, visibleMarker, "stringData: {a: "+h.plant("a changed Secret of a sync")+"}"))
	s.wantText(h.ckecli(s, 0, "sync", "set", next, "--dry-run"), "(hidden, changed)")
	h.look(s)
}

// quotingPolicy stands for any admission control that repeats what it refuses.
const quotingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: quoting}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}
  validations: [{expression: "!has(object.data.weak)", messageExpression: "'too weak: ' + string(object.data.weak)"}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: quoting}, spec: {policyName: quoting, validationActions: [Deny]}}
`

func (h *secretsHunt) refuseSecrets(s *scenario) {
	s.kubectlApply(quotingPolicy)
	s.eventually("the API server repeats a value", func() error {
		text, _ := s.try("kubectl", "create", "secret", "generic", "probe", "--dry-run=server", "--from-literal=weak="+visibleMarker)
		return unless(newCanary("", []byte(visibleMarker)).sighting(text) != "", "it says: %s", text)
	})
	weak := h.write(s, secretManifest, "weak", "stringData: {weak: "+h.plant("a Secret that a policy refuses")+"}")
	s.wantText(h.ckecli(s, 1, "sync", "weak", filepath.Dir(weak)), "too weak: (hidden)")
	typo := h.write(s, secretManifest, "typo", "stringData: {a: ["+h.plant("a Secret of the wrong type")+"]}")
	h.ckecli(s, 1, "sync", "typo", filepath.Dir(typo))
	h.ckecli(s, 1, "resource", "set", h.write(s, secretManifest, "broken", "stringData: {a: '"+h.plant("a Secret that is no YAML")+"}"))

	h.ckecli(s, 0, "resource", "set", weak)
	h.ckecli(s, 0, "resource", "set", typo)
	s.awaitResource("Secret/default/weak", "Failed", "too weak")
	s.awaitResource("Secret/default/typo", "Failed", "stringData[a] must be text")
	h.look(s)
	h.ckecli(s, 0, "resource", "delete", weak)
	h.ckecli(s, 0, "resource", "delete", typo)
}

func (h *secretsHunt) failComponents(s *scenario) {
	manager := &s.file.Options.ControllerManager
	fails := func(params slipway.ServiceParams, quote string) {
		*manager = params
		h.ckecli(s, 0, "plan", s.save())
		s.wantText(h.ckecli(s, 1, s.applyArgs("--yes")...), quote)
		h.look(s)
	}
	// Go's runtime prints this variable if it is malformed.
	fails(slipway.ServiceParams{ExtraEnv: map[string]string{"GOMEMLIMIT": h.plant("a variable that is repeated", inStore, inJournal)}}, "GOMEMLIMIT=(hidden)")
	flag := h.plant("a flag that is repeated", inStore, inJournal, inProcesses)
	fails(slipway.ServiceParams{ExtraArgs: []string{"--use-service-account-credentials=" + flag}}, `invalid argument "(hidden)"`)
	h.held += s.on("cp1", "journalctl --no-pager -u cke-kube-controller-manager")
	*manager = slipway.ServiceParams{}
	h.ckecli(s, 0, s.applyArgs("--yes")...)
}

// wantRefusal fails unless the work has taken a login to the refuser.
func (h *secretsHunt) wantRefusal(s *scenario, work func()) {
	s.Helper()
	before := h.refusals.Load()
	if work(); h.refusals.Load() == before {
		s.Fatal("nothing reached the server")
	}
}

func (h *secretsHunt) refuseLogins(s *scenario) {
	s.wantText(h.ckecli(s, 1, "--config", h.write(s, storeConfig, h.plant("a wrong password for the store")), "status"), "authentication failed")

	onVault := []string{"--config", h.write(s, ""), "--state-dir", s.TempDir(), "vault"}
	login := h.write(s, `{"endpoint": %q, "role-id": "role", "secret-id": %q}`, h.refuser, h.plant("Vault's secret ID"))
	h.wantRefusal(s, func() {
		token := h.plant("Vault's token")
		initialize := s.command("ckecli", append(onVault, "init", "--endpoint", h.refuser, "--loglevel=debug")...)
		initialize.Env, h.held = append(initialize.Env, "VAULT_TOKEN="+token), h.held+token
		text, _ := initialize.CombinedOutput() // The refusal is what counts.
		h.places["ckecli's other output"] += string(text)
	})
	h.ckecli(s, 0, append(onVault, "config", login)...)
	h.wantRefusal(s, func() { h.ckecli(s, 1, append(onVault, "enckey")...) })

	mirror := s.file.Artifacts
	s.file.Artifacts = slipway.Artifacts{Mirror: "https://ops:" + h.plant("a password in the mirror's URL") + "@mirror.invalid"}
	h.held += s.file.Artifacts.Mirror
	s.wantText(h.ckecli(s, 1, s.applyArgs()...), "must hold no user or password")
	s.file.Artifacts = mirror

	s.file.Backup = &slipway.Backup{S3: &slipway.BackupS3{Endpoint: h.refuser, Bucket: "backups", Credential: "s3"}}
	h.ckecli(s, 0, "cluster", "set", s.save())
	h.wantRefusal(s, func() { h.ckecli(s, 1, "backup", "now") })
	h.look(s)
	s.file.Backup = nil
	h.ckecli(s, 0, "cluster", "set", s.save())

	h.wantRefusal(s, func() {
		s.run("kubectl", "run", "unpulled", "--image=registry.invalid/any:1")
		s.eventually("a pull fails", func() error {
			text := s.run("kubectl", "get", "pod", "unpulled", "-o", "json")
			return unless(strings.Contains(text, "ImagePull"), "the pod is %s", text)
		})
	})
}

func (h *secretsHunt) failRepair(s *scenario) {
	flag := "--password=" + h.plant("a repair command's flag", inStore, inProcesses+" on the controller")
	h.held += flag
	// It waits for the test, and so for the samples.
	release := filepath.Join(s.TempDir(), "release")
	repair := []string{"sh", "-c", `echo "$@"; touch "$0.awaited"; until [ -e "$0" ]; do sleep 0.1; done; exit 1`, release, visibleMarker, flag}
	s.file.Repair.RepairProcedures = []slipway.RepairProcedure{{MachineTypes: []string{"lab"}, RepairOperations: []slipway.RepairOperation{{
		Operation: visibleMarker, RepairSteps: []slipway.RepairStep{{RepairCommand: repair}}, HealthCheckCommand: []string{"echo", flag},
	}}}}
	h.ckecli(s, 0, "cluster", "set", s.save())
	h.ckecli(s, 0, "repair-queue", "add", visibleMarker, "lab", s.address("w1"))
	s.eventually("the command runs", func() error {
		_, err := os.Stat(release + ".awaited")
		return err
	})
	h.look(s)
	s.must(os.WriteFile(release, nil, 0o600))
	s.awaitRepair(slipway.RepairFailed)
	s.eventually("the record quotes the command", func() error {
		return unless(strings.Contains(h.ckecli(s, 0, "history"), visibleMarker+" --password="), "it does not")
	})
}

func (h *secretsHunt) gather(s *scenario) {
	h.look(s)
	for _, command := range []string{"history", "cluster history", "credential list", "resource list", "repair-queue list", "certs", "etcd status"} {
		h.ckecli(s, 0, strings.Fields(command)...)
	}
	web := &http.Client{Transport: &http.Transport{DialContext: s.lab.DialContext, DisableKeepAlives: true}}
	for _, route := range []string{"/metrics", "/health", "/version", "/unknown", "/dashboard/api/view"} {
		request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, "http://"+daemonHTTP+route, nil)
		s.must(err)
		reply, err := web.Do(request)
		s.must(err)
		body, err := io.ReadAll(reply.Body)
		s.must(err)
		s.must(reply.Body.Close())
		h.places["the HTTP routes"] += string(body)
	}
	browser := s.dashboardVisitor("")
	link := s.run("ckecli", "dashboard", "--print-url")
	h.places["the dashboard"] = browser.want(s, link, http.StatusOK)
	for _, route := range []string{"view", "node?address=" + s.address("cp1"), "node?address=" + s.address("w1")} {
		h.places["the dashboard"] += browser.want(s, "http://"+daemonHTTP+"/dashboard/api/"+route, http.StatusOK)
	}
	h.places[inStore] = s.run("ckecli", "store", "export", "-")
	h.held += h.addSealedKeys(s, h.places[inStore])
	operatorKey := s.run("cat", s.lab.Path(lab.KeyFile))
	h.addKeys(s, "the operator's SSH key", operatorKey)
	h.held += operatorKey

	for _, host := range s.hosts() {
		h.places[inJournal+" on "+host] = s.on(host, "journalctl --no-pager --all")
		h.places[inUnits+" on "+host] = s.on(host, "systemctl cat 'cke-*'; systemctl show 'cke-*'")
		// What is older came with the host's image. find fails at each folder that is closed to it.
		h.places[inOpenFiles+" on "+host] = s.on(host, `setpriv --reuid=nobody --regid=nogroup --clear-groups \
			find /etc /opt /run /tmp /var/lib /var/log -xdev -type f -size -2048k -mmin -30 -readable -exec cat {} + 2>/dev/null || true`)
		keys := s.on(host, "find /etc /var/lib/slipway -name '*.key' -type f -exec cat {} +")
		h.addKeys(s, "a key on "+host, keys)
		h.held += keys + s.on(host, "cat /etc/slipway/containerd* /var/lib/slipway/services/*")
	}
}

func (h *secretsHunt) search(s *scenario) {
	marker := newCanary("the marker", []byte(visibleMarker))
	// Nine from the controller, the journal, units and files of two hosts, and the command lines of three machines.
	if len(h.places) != 9+2*3+3 {
		s.Errorf("the places are only %v", slices.Sorted(maps.Keys(h.places)))
	}
	for _, place := range slices.Sorted(maps.Keys(h.places)) {
		text := h.places[place]
		s.Logf("%s: %d bytes", place, len(text))
		if marker.sighting(text) == "" {
			s.Errorf("the search does not find the marker in %s", place)
		}
		for _, c := range h.canaries {
			allowed := slices.ContainsFunc(c.mayBeIn, func(kind string) bool { return strings.HasPrefix(place, kind) })
			if around := c.sighting(text); around != "" && !allowed {
				s.Errorf("%s shows in %s: %q", c.name, place, around)
			}
		}
	}
	for _, c := range h.canaries {
		if c.sighting(h.held) == "" {
			s.Errorf("the search does not find %s where it belongs", c.name)
		}
	}
	s.Logf("looked for %d secrets in %d places", len(h.canaries), len(h.places))
}
