package demo

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/service"
)

// Image holds busybox, with links for a few of its commands.
const Image = "slipway.invalid/busybox:lab"

// fetchScript resolves the name by itself, since the wget of Debian's static busybox crashes on host names.
const fetchScript = `name=web.default.svc.cluster.local
address=$(timeout 2 nslookup -type=a $name | sed -n '/^Name:/,$s/^Address: *//p')
[ -n "$address" ] || { echo "$name does not resolve" >&2; exit 1; }
page=$(timeout 2 wget -qO- "http://$address/") && echo "$name is $address, which says: $page"`

const retryPause = 250 * time.Millisecond

//go:embed workload.yaml.tmpl
var workloadTemplate string

// Workload is the Deployments web and client in the default namespace, each tied to a host, and the Service web.
type Workload struct{ Server, Client string }

// Start side-loads the image and creates the objects. It needs the lab's kubeconfig, and may be repeated.
func (w Workload) Start(ctx context.Context, l *lab.Lab) error {
	if err := LoadImage(ctx, l, w.Server, w.Client); err != nil {
		return err
	}
	var manifest bytes.Buffer
	err := template.Must(template.New("workload").Parse(workloadTemplate)).Execute(&manifest, struct {
		Workload
		Image string
	}{w, Image})
	if err != nil {
		return err
	}
	apply := l.Command(ctx, "kubectl", "apply", "--server-side", "--validate=false", "-f", "-")
	apply.Stdin = &manifest
	_, err = output(apply)
	return err
}

// Fetch has the client pod resolve and fetch the Service, until that works or ctx ends, and returns what the pod printed.
func (w Workload) Fetch(ctx context.Context, l *lab.Lab) (string, error) {
	var last error
	for {
		answer, err := output(l.Command(ctx, "kubectl", "exec", "deployment/client", "--", "sh", "-c", fetchScript))
		if err == nil {
			return strings.TrimSpace(string(answer)), nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("the pod on %s cannot fetch the Service on %s: %w", w.Client, w.Server, errors.Join(ctx.Err(), last))
		case <-time.After(retryPause):
		}
	}
}

// LoadImage puts Image into the containerd of each host.
func LoadImage(ctx context.Context, l *lab.Lab, hosts ...string) error {
	archive, err := assemble(ctx, l, hosts[0])
	if err != nil {
		return err
	}
	var loads errgroup.Group
	for _, host := range hosts {
		loads.Go(func() error {
			load := l.Exec(ctx, host, service.LinkDir+"/ctr", "--namespace", "k8s.io", "images", "import", "--local", "-")
			load.Stdin = bytes.NewReader(archive)
			_, err := output(load)
			return err
		})
	}
	return loads.Wait()
}

// assemble makes the image from a host's own busybox.
func assemble(ctx context.Context, l *lab.Lab, host string) ([]byte, error) {
	busybox, err := output(l.Exec(ctx, host, "cat", "/usr/bin/busybox"))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(l.Dir, "image-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // Down removes what is left.
	source := filepath.Join(dir, "busybox")
	if err := os.WriteFile(source, busybox, 0o600); err != nil {
		return nil, err
	}
	spec := images.Spec{Name: Image, Cmd: []string{"sh"}, Files: []images.File{{Path: "/bin/busybox", Source: source}, {Path: "/tmp", Mode: 0o1777}}}
	for _, command := range strings.Fields("cat hostname httpd ip ls nc nslookup ping ps sed sh sleep timeout wget") {
		spec.Files = append(spec.Files, images.File{Path: "/bin/" + command, Link: "busybox"})
	}
	var archive bytes.Buffer
	err = images.Assemble(&archive, spec)
	return archive.Bytes(), err
}

// output runs a command, and puts what it said on standard error into the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args[1:min(len(cmd.Args), 6)], " "), err, bytes.TrimSpace(complaint.Bytes()))
	}
	return text, nil
}
