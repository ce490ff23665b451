package rivers

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// checker asks one upstream whether it is ready, over a lasting connection.
type checker struct {
	address   string
	log       *slog.Logger
	pems      [3][]byte // the CA, certificate and key behind transport
	transport *http.Transport
	stale     bool // the files are unusable, and that has been logged
}

func (c *checker) check(ctx context.Context, config Config, timeout time.Duration) (state, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if config.CAFile == "" {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.address)
		if err != nil {
			return classify(err), err
		}
		_ = conn.Close()
		return ready, nil
	}

	// A certificate and its key are not replaced at the same instant, so
	// unusable files leave the last good ones in use.
	err := c.loadCredentials(config, timeout)
	if err != nil && c.transport == nil {
		return notReady, err
	}
	if err != nil && !c.stale {
		c.log.Warn("keeping the previous certificates", "upstream", c.address, "error", err)
	}
	c.stale = err != nil

	target := url.URL{Scheme: "https", Host: c.address, Path: "/readyz"}
	if config.CheckPort != 0 {
		target.Host = net.JoinHostPort(target.Hostname(), strconv.Itoa(int(config.CheckPort)))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return notReady, err
	}
	request.Header.Set("User-Agent", "cke-node-rivers")
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return classify(err), err
	}
	// Only a connection that has been read to the end is used again.
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return notReady, fmt.Errorf("/readyz answers %s", response.Status)
	}
	return ready, nil
}

// classify tells a host that is gone from one that turns us away.
func classify(err error) state {
	var netErr net.Error
	if errors.As(err, &netErr) && netErr.Timeout() || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH) {
		return silent
	}
	return notReady
}

func (c *checker) loadCredentials(config Config, timeout time.Duration) (err error) {
	var pems [3][]byte
	for i, path := range []string{config.CAFile, config.CertFile, config.KeyFile} {
		if path == "" {
			continue
		}
		if pems[i], err = os.ReadFile(path); err != nil {
			return err
		}
	}
	if c.transport != nil && slices.EqualFunc(pems[:], c.pems[:], bytes.Equal) {
		return nil
	}
	tlsConfig := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if !tlsConfig.RootCAs.AppendCertsFromPEM(pems[0]) {
		return fmt.Errorf("%s holds no certificate", config.CAFile)
	}
	if config.CertFile != "" {
		pair, err := tls.X509KeyPair(pems[1], pems[2])
		if err != nil {
			return fmt.Errorf("load %s and %s: %w", config.CertFile, config.KeyFile, err)
		}
		tlsConfig.Certificates = []tls.Certificate{pair}
	}
	c.close()
	// A dial outlives the request that began it, so it needs limits of its own.
	c.pems, c.transport = pems, &http.Transport{
		TLSClientConfig:     tlsConfig,
		DialContext:         (&net.Dialer{Timeout: timeout}).DialContext,
		TLSHandshakeTimeout: timeout,
	}
	return nil
}

func (c *checker) close() {
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
}
