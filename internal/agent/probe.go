package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
)

const probeTimeout = 2 * time.Second

// prober runs one Probe, one run at a time, and keeps its connection between runs.
type prober struct {
	machine   *machine
	probe     service.Probe
	transport *http.Transport
}

// run returns what is wrong, in words that stay the same while the fault does, or nothing.
func (p *prober) run() string {
	problem, err := p.attempt()
	if isTimeout(err) {
		problem, err = p.attempt() // On a busy host, one slow answer proves nothing.
	}
	if err == nil {
		return problem
	}
	p.close() // The next run reads the CA file anew.
	var untrusted *tls.CertificateVerificationError
	switch {
	case isTimeout(err):
		return "does not answer its health check"
	case errors.Is(err, syscall.ECONNREFUSED), isAbsent(err):
		return "is not listening"
	case errors.As(err, &untrusted):
		return "shows a certificate that its health check does not trust"
	}
	return "breaks off its health check"
}

func isTimeout(err error) bool {
	var netErr net.Error
	return errors.As(err, &netErr) && netErr.Timeout()
}

// failedCheck matches the lines by which Kubernetes and etcd name the checks that fail.
var failedCheck = regexp.MustCompile(`(?m)^\[-\]([\w./-]{1,80}) `)

func (p *prober) attempt() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	if p.probe.URL == "" {
		conn, err := p.dial(ctx, "", "")
		if err == nil {
			_ = conn.Close()
		}
		return "", err
	}
	if p.transport == nil {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(p.machine.read(p.probe.CAFile)))
		p.transport = &http.Transport{
			DialContext:         p.dial,
			TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout: probeTimeout,
			IdleConnTimeout:     10 * time.Second,
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.probe.URL, nil)
	if err != nil {
		return "", err
	}
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if response.StatusCode == http.StatusOK {
		return "", nil
	}
	if response.StatusCode == service.FaultStatus && p.probe.Socket != "" {
		return service.FaultMessage(string(body)), nil
	}
	problem := fmt.Sprintf("fails its health check with status %d", response.StatusCode)
	var names []string
	for _, match := range failedCheck.FindAllSubmatch(body, 3) {
		names = append(names, string(match[1]))
	}
	if len(names) > 0 {
		problem += " (" + strings.Join(names, ", ") + ")"
	}
	return problem, nil
}

func (p *prober) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if p.probe.Socket != "" {
		network, address = "unix", p.machine.at(p.probe.Socket)
	}
	return (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, network, address)
}

func (p *prober) close() {
	if p.transport != nil {
		p.transport.CloseIdleConnections()
		p.transport = nil
	}
}
