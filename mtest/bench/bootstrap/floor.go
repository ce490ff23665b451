package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const floorDir = "/etc/floor/"

// floor is a cluster with TLS, RBAC and service accounts whose files all exist before the clock starts.
// It has no proxies to the API servers or etcd, and no DNS cache on the nodes.
type floor struct {
	*trial
	ca *authority
	// tokens signs service accounts' tokens.
	tokens pair
}

func prepareFloor(ctx context.Context, t *trial) (builder, error) {
	f := floor{trial: t, ca: newAuthority()}
	f.tokens = f.ca.issue("service-accounts", "")
	admin := []byte(f.ca.kubeconfig(t.lab.Hosts[0], "admin", "system:masters"))
	written := map[lab.Host]files{}
	for _, h := range t.members() {
		written[h] = f.nodeFiles(h)
		if h.Role == lab.ControlPlane {
			maps.Copy(written[h], f.controlPlaneFiles(h))
		}
	}
	if f.ca.err != nil {
		return builder{}, f.ca.err
	}
	if err := t.preloadRuntime(ctx, t.members(), dnsUser); err != nil {
		return builder{}, err
	}
	err := each(ctx, t.members(), func(ctx context.Context, h lab.Host) error {
		programs := []string{"kubelet", "kube-proxy"}
		if h.Role == lab.ControlPlane {
			programs = append(programs, controlPlanePrograms...)
		}
		return errors.Join(t.install(ctx, h, hostBin, programs...), t.connectPods(ctx, h), t.write(ctx, h, written[h]), t.do(ctx, h, "systemctl daemon-reload"))
	})
	kubeconfig := func(context.Context) ([]byte, error) { return admin, nil }
	build := func(ctx context.Context) error {
		api := newAPI(t, kubeconfig)
		defer api.close()
		return f.build(ctx, api)
	}
	return builder{build: build, kubeconfig: kubeconfig, dns: floorDNS}, err
}

// build waits only for a ready API server: a client that starts before that backs off, or exits.
func (f floor) build(ctx context.Context, api *api) error {
	group, ctx := errgroup.WithContext(ctx)
	serving := make(chan struct{}, 1)
	for _, cp := range f.hosts(lab.ControlPlane) {
		group.Go(func() error {
			if err := f.start(ctx, cp, "etcd", "kube-apiserver"); err != nil {
				return err
			}
			if err := api.serverReady(cp).await(ctx); err != nil {
				return err
			}
			wait.Wake(serving)
			clients := slices.DeleteFunc(f.members(), func(h lab.Host) bool { return f.serverOf(h) != cp })
			return each(ctx, clients, func(ctx context.Context, h lab.Host) error {
				if h == cp {
					return f.start(ctx, h, "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy")
				}
				return f.start(ctx, h, "kubelet", "kube-proxy")
			})
		})
	}
	group.Go(func() error {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-serving:
			return f.createDNS(ctx, api.first.Load())
		}
	})
	return group.Wait()
}

func (f floor) start(ctx context.Context, h lab.Host, units ...string) error {
	_, err := f.logged(fmt.Sprintf("start of %s on %s", units, h.Name), f.lab.Exec(ctx, h.Name, "systemctl", append([]string{"start"}, units...)...))
	return err
}

// serverOf deals the hosts over the API servers. A control plane gets its own.
func (f floor) serverOf(h lab.Host) lab.Host {
	servers := f.hosts(lab.ControlPlane)
	return servers[slices.Index(f.lab.Hosts, h)%len(servers)]
}

const (
	floorCA   = floorDir + "ca.crt"
	floorCert = floorDir + "host.crt"
	floorKey  = floorDir + "host.key"
)

func (f floor) nodeFiles(h lab.Host) files {
	serving := f.ca.issue(h.Name, "", h.Address, "127.0.0.1", apiServiceIP)
	return files{
		floorCA: f.ca.cert, floorCert: serving.cert, floorKey: serving.key,
		floorDir + "kubelet.conf": f.ca.kubeconfig(f.serverOf(h), "system:node:"+h.Name, "system:nodes"),
		floorDir + "kubelet.yml": kubeletConfig() + fmt.Sprintf(
			"tlsCertFile: %s\ntlsPrivateKeyFile: %s\nauthentication: {x509: {clientCAFile: %s}}\nclusterDomain: cluster.local\nclusterDNS: [%s]\n",
			floorCert, floorKey, floorCA, dnsServiceIP),
		unitPath("kubelet"): unit(hostBin+"/kubelet", "--config="+floorDir+"kubelet.yml", "--kubeconfig="+floorDir+"kubelet.conf", "--node-ip="+h.Address),

		floorDir + "proxy.conf": f.ca.kubeconfig(f.serverOf(h), "system:kube-proxy", ""),
		floorDir + "proxy.yml":  proxyConfig + "clientConnection: {kubeconfig: " + floorDir + "proxy.conf}\n",
		unitPath("kube-proxy"):  unit(hostBin+"/kube-proxy", "--config="+floorDir+"proxy.yml"),
	}
}

func (f floor) controlPlaneFiles(h lab.Host) files {
	peerURL := func(h lab.Host) string { return "https://" + h.Address + ":2380" }
	var members []string
	for _, cp := range f.hosts(lab.ControlPlane) {
		members = append(members, cp.Name+"="+peerURL(cp))
	}
	const (
		etcdURL             = "https://127.0.0.1:2379"
		tokenCert, tokenKey = floorDir + "tokens.crt", floorDir + "tokens.key"
		serving             = "--tls-cert-file=" + floorCert + " --tls-private-key-file=" + floorKey
	)
	return files{
		tokenCert: f.tokens.cert, tokenKey: f.tokens.key,
		unitPath("etcd"): unit(hostBin+"/etcd", "--name="+h.Name, "--data-dir=/var/lib/etcd", "--initial-cluster="+strings.Join(members, ","),
			"--listen-peer-urls="+peerURL(h), "--initial-advertise-peer-urls="+peerURL(h),
			"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL, "--listen-metrics-urls=http://127.0.0.1:2381",
			"--client-cert-auth", "--trusted-ca-file="+floorCA, "--cert-file="+floorCert, "--key-file="+floorKey,
			"--peer-client-cert-auth", "--peer-trusted-ca-file="+floorCA, "--peer-cert-file="+floorCert, "--peer-key-file="+floorKey),
		unitPath("kube-apiserver"): unit(hostBin+"/kube-apiserver", serving, "--advertise-address="+h.Address, "--client-ca-file="+floorCA,
			"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--service-cluster-ip-range="+serviceSubnet,
			"--etcd-servers="+etcdURL, "--etcd-cafile="+floorCA, "--etcd-certfile="+floorCert, "--etcd-keyfile="+floorKey,
			"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
			"--service-account-key-file="+tokenCert, "--service-account-signing-key-file="+tokenKey),

		floorDir + "manager.conf": f.ca.kubeconfig(h, "system:kube-controller-manager", ""),
		unitPath("kube-controller-manager"): unit(hostBin+"/kube-controller-manager", serving, "--kubeconfig="+floorDir+"manager.conf",
			"--root-ca-file="+floorCA, "--service-account-private-key-file="+tokenKey, "--use-service-account-credentials",
			// At its default rate it idles for seconds while it makes its controllers' accounts.
			"--kube-api-qps=1000", "--kube-api-burst=1000"),
		floorDir + "scheduler.conf": f.ca.kubeconfig(h, "system:kube-scheduler", ""),
		unitPath("kube-scheduler"):  unit(hostBin+"/kube-scheduler", serving, "--kubeconfig="+floorDir+"scheduler.conf"),
	}
}
