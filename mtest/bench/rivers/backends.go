package rivers

import (
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
)

// backends stand for three API servers. They send back what they get, and share one /readyz over TLS.
type backends struct {
	listeners []net.Listener
	readyz    *httptest.Server
	caFile    string
}

func startBackends(dir string) (*backends, error) {
	b := &backends{caFile: filepath.Join(dir, "ca.crt"), readyz: httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))}
	b.readyz.Config.ErrorLog = log.New(io.Discard, "", 0) // HAProxy ends its checks with a reset.
	b.readyz.StartTLS()
	err := os.WriteFile(b.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: b.readyz.Certificate().Raw}), 0o600)
	for err == nil && len(b.listeners) < 3 {
		var l net.Listener
		if l, err = net.Listen("tcp", "127.0.0.1:0"); err == nil {
			b.listeners = append(b.listeners, l)
			go serve(l, echo)
		}
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *backends) addresses() (list []string) {
	for _, l := range b.listeners {
		list = append(list, l.Addr().String())
	}
	return list
}

func (b *backends) checkPort() uint16 {
	return b.readyz.Listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

func (b *backends) close() {
	b.readyz.Close()
	for _, l := range b.listeners {
		_ = l.Close()
	}
}

func serve(l net.Listener, handle func(net.Conn)) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = conn.Close() }()
			handle(conn)
		}()
	}
}

// echo takes the cheapest way for each kind of load, so as to leave the cores to the proxy.
func echo(conn net.Conn) {
	buffer := make([]byte, 2*messageSize)
	for {
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		if _, err := conn.Write(buffer[:n]); err != nil {
			return
		}
		if n == len(buffer) {
			_, _ = io.Copy(conn, conn) // splice(2). The client notices a failure.
			return
		}
	}
}
