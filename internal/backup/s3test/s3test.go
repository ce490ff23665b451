// Package s3test runs a real MinIO for a test: on loopback, with TLS, and with one empty bucket.
package s3test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// The keys that may do everything.
const (
	AccessKeyID = "root-of-the-test"
	SecretKey   = "secret/of+the-test"
)

// Server ends with the test.
type Server struct {
	// Config names the bucket, with a prefix, and the credential s3.
	Config slipway.BackupS3
	CAFile string
	Client *minio.Client
}

// Start runs a Server on a network.
func Start(t *testing.T, on testkit.Network) *Server {
	program, err := supply.MinIO(t.Context())
	if errors.Is(err, supply.ErrNoServer) && os.Getenv("CI") == "" {
		t.Skipf("skipped this test with a real MinIO: %v", err)
	}
	testkit.Must(t, err)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	address, dir := free.Addr().String(), t.TempDir()
	testkit.Must(t, free.Close())
	s := &Server{CAFile: filepath.Join(dir, "public.crt")}
	s.Config = slipway.BackupS3{Endpoint: "https://" + address, Bucket: "backups", Prefix: "k8s/a b", Credential: "s3", CA: certify(t, dir)}

	log, err := os.Create(filepath.Join(dir, "log"))
	testkit.Must(t, err)
	process := on.Command(t.Context(), "env", "MINIO_ROOT_USER="+AccessKeyID, "MINIO_ROOT_PASSWORD="+SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on", "HOME="+dir,
		program, "server", "--address", address, "--certs-dir", dir, filepath.Join(dir, "data"))
	process.Stdout, process.Stderr = log, log
	testkit.Must(t, errors.Join(process.Start(), log.Close()))
	t.Cleanup(func() {
		_ = process.Wait() // The end of the test's context has killed it.
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("MinIO said:\n%s", text)
		}
	})

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.Config.CA))
	s.Client, err = minio.New(address, &minio.Options{
		Creds: credentials.NewStaticV4(AccessKeyID, SecretKey, ""), Secure: true, MaxRetries: 1,
		Transport: &http.Transport{DialContext: on.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}},
	})
	testkit.Must(t, err)
	testkit.Eventually(t, "MinIO to make a bucket", func() bool {
		return s.Client.MakeBucket(t.Context(), s.Config.Bucket, minio.MakeBucketOptions{}) == nil
	})
	return s
}

// certify writes a self-signed pair under the names that MinIO looks for, and returns the certificate.
func certify(t *testing.T, dir string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "s3test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour),
	}
	der, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	testkit.Must(t, errors.Join(certificateErr, keyErr,
		os.WriteFile(filepath.Join(dir, "public.crt"), certificate, 0o600),
		os.WriteFile(filepath.Join(dir, "private.key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600)))
	return string(certificate)
}
