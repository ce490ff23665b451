package bootstrap

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/op/runtime"
)

const (
	kubeadmConfigPath = "/etc/kubeadm.yml"
	// ignoredChecks ask about the machine, and not the host.
	ignoredChecks = "--ignore-preflight-errors=SystemVerification,Swap"
)

// The endpoint is the first control plane itself, which spares kubeadm a load balancer.
const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
certificateKey: %q
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v%s
controlPlaneEndpoint: %s
imageRepository: %s
networking: {serviceSubnet: %s}
dns: {imageTag: %q}
etcd: {local: {imageTag: %q}}
---
%s---
%s`

// kubeletUnit starts the kubelet as kubeadm's packages do.
const kubeletUnit = `[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=` + hostBin + `/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
`

// imageRepository is that of the pause and CoreDNS images, where no registry answers.
var imageRepository = path.Dir(runtime.PauseImage)

type kubeadm struct {
	*trial
	first          lab.Host
	certificateKey string
	// joinArgs are those that init printed.
	joinArgs []string
}

func prepareKubeadm(ctx context.Context, t *trial) (builder, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	k := &kubeadm{trial: t, first: t.lab.Hosts[0], certificateKey: hex.EncodeToString(key)}
	// Its CoreDNS listens on port 53, which takes root in an image without file capabilities.
	if err := t.preloadRuntime(ctx, t.lab.Hosts, ""); err != nil {
		return builder{}, err
	}
	if err := each(ctx, t.lab.Hosts, k.prepareHost); err != nil {
		return builder{}, err
	}
	return builder{
		build: k.build,
		dns:   "coredns",
		kubeconfig: func(ctx context.Context) ([]byte, error) {
			return t.shell(ctx, k.first, nil, "cat /etc/kubernetes/super-admin.conf")
		},
		addSpare: func(ctx context.Context) error { return each(ctx, t.hosts(lab.Spare), k.join) },
	}, k.preloadImages(ctx)
}

func (k *kubeadm) prepareHost(ctx context.Context, h lab.Host) error {
	config := fmt.Sprintf(kubeadmConfig, k.certificateKey, k.Versions.Kubernetes, apiAddress(k.first), imageRepository, serviceSubnet,
		k.Versions.CoreDNS, k.Versions.Etcd, kubeletConfig(), proxyConfig)
	err := errors.Join(
		k.copyProgram(ctx, h, k.kubeadmPath, hostBin+"/kubeadm"),
		k.install(ctx, h, hostBin, "kubelet"),
		k.connectPods(ctx, h),
		k.write(ctx, h, files{kubeadmConfigPath: config, unitPath("kubelet"): kubeletUnit}),
	)
	if err != nil {
		return err
	}
	// kubeadm wants a pause image under a tag of its own choice.
	return k.do(ctx, h, `systemctl enable kubelet
		ctr --namespace k8s.io images tag "$1" "$(kubeadm config images list --config "$2" | grep /pause:)"`, runtime.PauseImage, kubeadmConfigPath)
}

func (k *kubeadm) preloadImages(ctx context.Context) error {
	// conda-forge's programs need the dynamic loader, and kube-proxy needs iptables.
	loader, err := k.borrow(ctx, "loader", "/usr/bin/true")
	if err != nil {
		return err
	}
	iptables, err := k.borrow(ctx, "iptables", "/usr/sbin/xtables-nft-multi /usr/lib/*/xtables/*.so")
	if err != nil {
		return err
	}
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, verb := range []string{"", "-save", "-restore"} {
			iptables = append(iptables, images.File{Path: "/usr/sbin/" + family + verb, Link: "xtables-nft-multi"})
		}
	}
	image := func(program string, base []images.File) images.Spec {
		tag := "v" + k.Versions.Kubernetes
		if program == "etcd" {
			tag = k.Versions.Etcd
		}
		file := images.File{Path: path.Join(hostBin, program), Source: k.Path(program)}
		return images.Spec{Name: imageRepository + "/" + program + ":" + tag, Files: append([]images.File{file}, base...)}
	}
	for _, program := range controlPlanePrograms {
		if err := k.importImages(ctx, k.hosts(lab.ControlPlane), image(program, loader)); err != nil {
			return err
		}
	}
	return k.importImages(ctx, k.lab.Hosts, image("kube-proxy", iptables))
}

// borrow copies the files that match shell patterns, and their libraries, from a host for an image.
func (k *kubeadm) borrow(ctx context.Context, name, patterns string) (borrowed []images.File, err error) {
	archive, err := k.shell(ctx, k.first, nil, `{ ls $1; ldd $1 | grep -o '/[^ ]* (' | cut -d' ' -f1; } | sort -u | tar -ch --hard-dereference -T -`, patterns)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(k.scratch, name)
	unpack := exec.CommandContext(ctx, "tar", "-x", "-C", k.scratch, "--one-top-level="+name)
	unpack.Stdin = bytes.NewReader(archive)
	if _, err := output(unpack); err != nil {
		return nil, err
	}
	err = filepath.WalkDir(dir, func(source string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			borrowed = append(borrowed, images.File{Path: strings.TrimPrefix(source, dir), Source: source})
		}
		return err
	})
	return borrowed, err
}

var joinCommand = regexp.MustCompile(`kubeadm (join \S+ --token \S+)[\s\\]+(--discovery-token-ca-cert-hash \S+)`)

// build has the control planes join in turn, since etcd takes one new member at a time, and the workers meanwhile.
func (k *kubeadm) build(ctx context.Context) error {
	printed, err := k.run(ctx, k.first, "init", "--config", kubeadmConfigPath, "--upload-certs")
	if err != nil {
		return err
	}
	found := joinCommand.FindStringSubmatch(printed)
	if found == nil {
		return errors.New("kubeadm init printed no join command")
	}
	k.joinArgs = strings.Fields(found[1] + " " + found[2])
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return each(ctx, k.hosts(lab.Worker), k.join) })
	group.Go(func() error {
		for _, h := range k.hosts(lab.ControlPlane)[1:] {
			if err := k.join(ctx, h); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (k *kubeadm) join(ctx context.Context, h lab.Host) error {
	args := slices.Clone(k.joinArgs)
	if h.Role == lab.ControlPlane {
		args = append(args, "--control-plane", "--certificate-key", k.certificateKey)
	}
	_, err := k.run(ctx, h, args...)
	return err
}

func (k *kubeadm) run(ctx context.Context, h lab.Host, args ...string) (string, error) {
	return k.logged("kubeadm on "+h.Name, k.lab.Exec(ctx, h.Name, "kubeadm", append(args, ignoredChecks)...))
}
