//go:build mtest

package mtest

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
)

func kubeletNeedsALogin(s *scenario) {
	admin := s.kubernetesAdmin()
	for _, host := range s.hosts() {
		for _, path := range []string{"/pods", "/metrics", "/healthz", "/configz"} {
			url := s.urlOn("https", host, "10250", path)
			s.wantStatus(admin, url, http.StatusOK)
			s.wantStatus(showing(admin, nil), url, http.StatusUnauthorized)
		}
	}
}

func kubeletHasNoReadOnlyPort(s *scenario) {
	for _, host := range s.hosts() {
		conn, err := s.lab.DialContext(s.Context(), "tcp", host+":10255")
		if err == nil {
			_ = conn.Close()
		}
		if !errors.Is(err, syscall.ECONNREFUSED) {
			s.Errorf("port 10255 of %s should refuse connections, but gave %v", host, err)
		}
	}
}

func hostsDoNotProfile(s *scenario) {
	admin := s.kubernetesAdmin()
	for _, host := range s.hosts() {
		for _, path := range []string{"/debug/pprof/cmdline", "/debug/flags/v"} {
			s.wantText(s.wantStatus(admin, s.urlOn("https", host, "10250", path), http.StatusMethodNotAllowed), "endpoint is disabled")
		}
		s.wantText(s.wantStatus(nil, s.urlOn("http", host, "10249", "/metrics"), http.StatusOK), "kubeproxy_")
		s.wantStatus(nil, s.urlOn("http", host, "10249", "/debug/pprof/"), http.StatusNotFound)
	}
	root := s.etcdRoot()
	s.wantText(s.wantStatus(root, s.urlOn("https", "cp1", "2382", "/metrics"), http.StatusOK), "etcd_server_")
	s.wantStatus(root, s.urlOn("https", "cp1", "2382", "/debug/pprof/"), http.StatusNotFound)
	const onLoopback = `for path in metrics debug/pprof/; do curl -so /dev/null -w '%{http_code} ' http://127.0.0.1:2381/$path; done`
	s.wantText(s.on("cp1", onLoopback), "200 404")
}

func hostsRefuseOldTLS(s *scenario) {
	admin, root := s.kubernetesAdmin(), s.etcdRoot()
	for at, client := range map[string]*tls.Config{
		"cp1:10250": admin, "w1:10250": admin, "cp1:2379": root, "cp1:2382": root, "cp1:2380": s.etcdPeer(),
	} {
		s.must(s.shakeHands(client, at, tls.VersionTLS12))
		for _, version := range []uint16{tls.VersionTLS10, tls.VersionTLS11} {
			if err := s.shakeHands(client, at, version); !strings.Contains(fmt.Sprint(err), "remote error: tls: protocol version not supported") {
				s.Errorf("%s should refuse %s, but gave %v", at, tls.VersionName(version), err)
			}
		}
	}
}

func etcdNeedsACertificate(s *scenario) {
	admin, root, peer := s.kubernetesAdmin(), s.etcdRoot(), s.etcdPeer()
	holders := map[string]*tls.Config{"nobody": nil, "Kubernetes' administrator": admin, "etcd's root": root, "a peer": peer}
	for at, rightful := range map[string]*tls.Config{"cp1:2379": root, "cp1:2382": root, "cp1:2380": peer} {
		for who, holder := range holders {
			// In TLS 1.2 the server's verdict on the client is part of the handshake.
			err := s.shakeHands(showing(rightful, holder), at, tls.VersionTLS12)
			if holder == rightful {
				s.must(err)
			} else if !strings.Contains(fmt.Sprint(err), "remote error: tls:") {
				s.Errorf("%s should refuse %s, but gave %v", at, who, err)
			}
		}
	}
}

func etcdIsNotRoot(s *scenario) {
	pid := s.mainPID("cp1", "etcd")
	uid, gid := s.on("cp1", "id -u cke-etcd"), s.on("cp1", "id -g cke-etcd")
	if uid == "0" || gid == "0" {
		s.Fatalf("cke-etcd is %s:%s", uid, gid)
	}
	s.wantText(s.on("cp1", "cat /proc/"+pid+"/status"),
		"Name:\tetcd\n", "Uid:"+strings.Repeat("\t"+uid, 4), "Gid:"+strings.Repeat("\t"+gid, 4), "CapEff:\t0000000000000000")
}

func (s *scenario) etcdRoot() *tls.Config {
	var issued struct {
		Certificate string `json:"certificate"`
		Key         string `json:"private_key"`
		CA          string `json:"ca_certificate"`
	}
	s.must(json.Unmarshal([]byte(s.run("ckecli", "etcd", "root-issue")), &issued))
	return s.tlsClient(issued.CA, issued.Certificate, issued.Key)
}

func (s *scenario) etcdPeer() *tls.Config {
	read := func(name string) string { return s.on("cp1", "cat /etc/etcd/pki/"+name) }
	return s.tlsClient(read("ca-peer.crt"), read("peer.crt"), read("peer.key"))
}

// shakeHands offers one version of TLS to HOST:PORT. It ends the test if the port cannot be reached.
func (s *scenario) shakeHands(client *tls.Config, at string, version uint16) error {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	conn, err := s.lab.DialContext(ctx, "tcp", at)
	s.must(err)
	defer func() { _ = conn.Close() }()
	host, _, err := net.SplitHostPort(at)
	s.must(err)
	config := client.Clone()
	config.ServerName, config.MinVersion, config.MaxVersion = s.address(host), version, version
	config.NextProtos = []string{"h2", "http/1.1"}
	return tls.Client(conn, config).HandshakeContext(ctx)
}
