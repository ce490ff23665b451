package artifact

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"
)

const attempts = 3

// A downloader gets files over HTTP, giving up on a stall and retrying briefly.
type downloader struct {
	client *http.Client
	// stall is the longest wait for the next byte.
	stall time.Duration
	// pause is the wait before the second attempt. It doubles after that.
	pause time.Duration
}

func newDownloader() downloader {
	return downloader{stall: 30 * time.Second, pause: 500 * time.Millisecond, client: newClient("", http.ProxyFromEnvironment)}
}

// newClient trusts the PEM certificates in ca beside the host's own.
func newClient(ca string, proxy func(*http.Request) (*url.URL, error)) *http.Client {
	transport := &http.Transport{
		Proxy:               proxy,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     30 * time.Second,
		// Some servers label a .tgz as gzip-encoded, and decoding it would break its checksum.
		DisableCompression: true,
	}
	if ca != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM([]byte(ca))
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{CheckRedirect: checkRedirect, Transport: transport}
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return permanentf("too many redirects: check the server")
	}
	if via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https" {
		return permanentf("redirected from HTTPS to plain HTTP: check the server")
	}
	return nil
}

// checksum returns the published digest of a.
func (d downloader) checksum(ctx context.Context, s site, a asset) (string, error) {
	var text bytes.Buffer
	err := d.get(ctx, s, a.checksum, maxChecksumSize, func(body io.Reader) error {
		text.Reset()
		_, err := text.ReadFrom(body)
		return err
	})
	if err != nil {
		return "", err
	}
	digest, ok := findChecksum(text.String(), a.name())
	if !ok {
		return "", permanentf("%s holds no SHA-256 for %s: check that the mirror or proxy serves the official file", s.url(a.checksum), a.name())
	}
	return digest, nil
}

// asset writes a to dest and checks it against digest.
func (d downloader) asset(ctx context.Context, s site, a asset, digest string, dest *os.File) error {
	return d.get(ctx, s, a.location, MaxFileSize, func(body io.Reader) error {
		if err := dest.Truncate(0); err != nil {
			return err
		}
		got, err := examine(io.NewOffsetWriter(dest, 0), body)
		if err == nil && got.Digest != digest {
			return permanentf("the file is corrupt: its SHA-256 is %s, but %s says %s; replace it on the mirror or proxy, or use another source",
				got.Digest, s.url(a.checksum), digest)
		}
		return err
	})
}

// get passes a response's body to consume, once for each attempt that gets that far.
func (d downloader) get(ctx context.Context, s site, location string, limit int64, consume func(io.Reader) error) error {
	for attempt := 1; ; attempt++ {
		err := d.getOnce(ctx, request{url: s.url(location), user: s.user, limit: limit}, func(body io.Reader, _ int64) error { return consume(body) })
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("download %s: %w", s.url(location), ctx.Err())
		case isPermanent(err):
			return fmt.Errorf("download %s: %w", s.url(location), err)
		case attempt == attempts:
			return fmt.Errorf("download %s: %w (tried %d times); check the network and HTTPS_PROXY, or get artifacts from another mirror, a directory or a bundle (`ckecli bundle --help`)",
				s.url(location), err, attempts)
		}
		select {
		case <-ctx.Done():
		case <-time.After(d.pause << (attempt - 1)):
		}
	}
}

// A request is for the bytes of a file from an offset on.
type request struct {
	url           string
	user          *url.Userinfo
	offset, limit int64
}

// getOnce tells consume where the body begins, since a server may send the whole file after all.
func (d downloader) getOnce(ctx context.Context, r request, consume func(body io.Reader, offset int64) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(d.stall, cancel)
	defer watchdog.Stop()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("stalled for %s", d.stall) // get tells the caller's own cancellation apart.
		}
	}()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	if err != nil {
		return permanentError{err}
	}
	if r.user != nil {
		password, _ := r.user.Password()
		req.SetBasicAuth(r.user.Username(), password)
	}
	if r.offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", r.offset))
	}
	resp, err := d.client.Do(req)
	if err != nil {
		return requestError(err)
	}
	defer func() { _ = resp.Body.Close() }()
	switch {
	case resp.StatusCode == http.StatusOK:
		r.offset = 0
	case resp.StatusCode != http.StatusPartialContent || r.offset == 0:
		return statusError(resp.StatusCode)
	}
	if resp.ContentLength > r.limit {
		return tooLarge(r.limit)
	}
	return consume(&boundedReader{r: resp.Body, limit: r.limit, progress: func() { watchdog.Reset(d.stall) }}, r.offset)
}

func requestError(err error) error {
	// A redirect's URL may carry a token.
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return permanentf("%w: put a mirror's CA in artifacts.ca, or add the server's CA to this machine's trust store", err)
	}
	return err
}

func statusError(code int) error {
	status := fmt.Sprintf("%d %s", code, http.StatusText(code))
	switch {
	case code >= 500, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return errors.New(status)
	case code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusProxyAuthRequired:
		return permanentf("%s: check the user and password for the mirror or proxy", status)
	}
	return permanentf("%s: check that this version exists, and that the mirror has it if you use one", status)
}

func tooLarge(limit int64) error {
	return permanentf("larger than the limit of %d MiB: check that it is the official file", limit>>20)
}

// A boundedReader fails once more than limit bytes have passed.
type boundedReader struct {
	r           io.Reader
	limit, read int64
	progress    func()
}

func (b *boundedReader) Read(p []byte) (int, error) {
	n, err := b.r.Read(p)
	if b.read += int64(n); b.read > b.limit {
		return 0, tooLarge(b.limit)
	}
	if n > 0 && b.progress != nil {
		b.progress()
	}
	return n, err
}
