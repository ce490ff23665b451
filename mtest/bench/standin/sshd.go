package standin

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"

	gossh "golang.org/x/crypto/ssh"
)

func (f *Fleet) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			f.fail(fmt.Errorf("accept an SSH connection: %w", err))
			return
		}
		if n := f.byAddress[conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()]; n != nil {
			f.workers.Go(func() { n.serveSSH(conn) })
		} else {
			_ = conn.Close()
		}
	}
}

func newSSHConfig(login gossh.PublicKey) *gossh.ServerConfig {
	config := &gossh.ServerConfig{PublicKeyCallback: func(_ gossh.ConnMetadata, key gossh.PublicKey) (*gossh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), login.Marshal()) {
			return nil, errors.New("not the benchmark's key")
		}
		return &gossh.Permissions{}, nil
	}}
	_, key, _ := ed25519.GenerateKey(nil)    // The system's randomness does not fail.
	signer, _ := gossh.NewSignerFromKey(key) // It fails only for other types of key.
	config.AddHostKey(signer)
	return config
}

func (n *Node) serveSSH(tcp net.Conn) {
	conn := n.plugIn(tcp)
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(n.fleet.ctx, func() { _ = conn.Close() })()
	_, channels, requests, err := gossh.NewServerConn(conn, n.sshConfig)
	if err != nil {
		return
	}
	go gossh.DiscardRequests(requests)
	for offered := range channels {
		if session, requests, err := offered.Accept(); err == nil {
			n.fleet.workers.Go(func() { n.serveSession(session, requests) })
		}
	}
}

func (n *Node) serveSession(session gossh.Channel, requests <-chan *gossh.Request) {
	defer func() { _ = session.Close() }()
	request := <-requests
	go gossh.DiscardRequests(requests)
	if request == nil || request.Type != "exec" || request.Reply(true, nil) != nil {
		return
	}
	if n.launch(session) == nil {
		n.serveAgent(session)
	}
}

// launch speaks as the controller's script does on a host that has the agent.
func (n *Node) launch(session io.ReadWriter) error {
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	n.mu.Lock()
	clusterID := n.clusterID
	n.mu.Unlock()
	if _, err := fmt.Fprintf(session, "\nslipway-host %s %s\n", machine, clusterID); err != nil {
		return err
	}
	for last := make([]byte, 1); last[0] != '\n'; {
		if _, err := io.ReadFull(session, last); err != nil {
			return err
		}
	}
	_, err := io.WriteString(session, "slipway-ready\n")
	return err
}
