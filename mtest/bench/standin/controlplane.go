package standin

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/wait"
	"github.com/slipway-k8s/slipway/op/parts"
)

// auditPolicy logs one line for each write of the controller's, whether or not it changes anything.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: [stand-in, "system:apiserver"]}
  - {level: Metadata, verbs: [create, update, patch, delete, deletecollection]}
`

func isReal(name service.Name) bool { return name == service.Etcd || name == service.APIServer }

// at is where a path of the control plane's is kept.
func (f *Fleet) at(path string) string { return filepath.Join(f.options.Dir, path) }

func (f *Fleet) prepareAPI() (err error) {
	f.token = rand.Text()
	f.api, err = kubernetes.NewForConfig(&rest.Config{
		Host: parts.HTTPS("127.0.0.1", parts.APIPort), BearerToken: f.token, Dial: f.Network.Dial, QPS: -1,
		// The CA does not exist yet, and nobody else is in the namespace.
		TLSClientConfig: rest.TLSClientConfig{Insecure: true},
		ContentConfig:   rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	})
	return errors.Join(err, f.write("tokens.csv", []byte(f.token+",stand-in,1,system:masters\n")), f.write("audit.yml", []byte(auditPolicy)))
}

// APIWrites counts the requests so far by which the controller could have changed an object.
func (f *Fleet) APIWrites() (int, error) {
	log, err := os.ReadFile(f.at("audit.log"))
	return bytes.Count(log, []byte("\n")), err
}

func (f *Fleet) write(path string, content []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(f.at(path)), 0o700), os.WriteFile(f.at(path), content, 0o600))
}

// writeFiles needs the mutex held.
func (n *Node) writeFiles(request agentapi.Ensure) (err error) {
	for _, file := range request.Spec.Files {
		if file.Secret == "" {
			err = errors.Join(err, n.fleet.write(file.Path, []byte(file.Content)))
		} else if secret, sent := request.Secrets[file.Secret]; sent {
			err = errors.Join(err, n.fleet.write(file.Path, secret))
		}
	}
	for path, certificate := range request.Issued {
		err = errors.Join(err, n.fleet.write(path+".key", n.keyPEM(path)), n.fleet.write(path+".crt", certificate))
	}
	return err
}

// comeUp returns when a service that was just started is healthy.
func (n *Node) comeUp(spec service.Spec, again bool) error {
	f := n.fleet
	switch {
	case isReal(spec.Name) && (again || n != f.Nodes[0]):
		return errors.New("the stand-ins can run it only once, on the first node")
	case isReal(spec.Name):
		if err := f.run(spec); err != nil {
			return err
		}
		return f.poll(func(ctx context.Context) error { return f.ready(ctx, spec) })
	case spec.Name == service.ControllerManager && !again:
		// By this the controller knows that a controller manager has begun its work.
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		return f.poll(func(ctx context.Context) error {
			_, err := f.api.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Create(ctx, account, metav1.CreateOptions{})
			return err
		})
	case spec.Name == service.Kubelet && !again:
		return f.poll(n.register)
	}
	return wait.Sleep(f.ctx, startTime)
}

// run starts a real program, with the paths in its arguments moved into the Fleet's folder.
func (f *Fleet) run(spec service.Spec) error {
	moved := strings.NewReplacer("=/", "="+f.options.Dir+"/", fmt.Sprint(":", parts.EtcdRiversPort), fmt.Sprint(":", parts.EtcdPort))
	command := exec.CommandContext(f.ctx, f.options.Programs.Path(spec.Programs[0].Name))
	for _, arg := range spec.Args {
		command.Args = append(command.Args, moved.Replace(arg))
	}
	if spec.Name == service.APIServer {
		command.Args = append(command.Args, "--token-auth-file="+f.at("tokens.csv"),
			"--audit-policy-file="+f.at("audit.yml"), "--audit-log-path="+f.at("audit.log"), "--audit-log-maxsize=10000")
	}
	command.Env = []string{}
	if spec.LiveEnvFile != "" {
		env, err := os.ReadFile(f.at(spec.LiveEnvFile))
		if err != nil {
			return err
		}
		command.Env = strings.Fields(string(env))
	}
	log, err := os.Create(f.at(string(spec.Name) + ".log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	command.Stdout, command.Stderr = log, log
	if err := f.Network.Start(command); err != nil {
		return err
	}
	f.workers.Go(func() {
		_ = command.Wait()
		f.fail(fmt.Errorf("%s ended (%s); -profiles keeps its log", spec.Name, command.ProcessState))
	})
	return nil
}

func (f *Fleet) ready(ctx context.Context, spec service.Spec) error {
	if spec.Name == service.APIServer {
		return f.api.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, spec.Readiness.URL, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: f.Network.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	if err := response.Body.Close(); response.StatusCode == http.StatusOK {
		return err
	}
	return errors.New(response.Status)
}

// poll repeats a request until it works, since the server may be starting or overloaded.
func (f *Fleet) poll(try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(f.ctx, 3*time.Minute)
	defer cancel()
	for {
		if err := try(ctx); err == nil || wait.Sleep(ctx, startTime) != nil {
			return err
		}
	}
}
