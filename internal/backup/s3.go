package backup

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/slipway-k8s/slipway"
)

// partSize is how much of a backup is in memory during an upload.
const partSize = 16 << 20

type bucket struct {
	client                 *minio.Client
	name, prefix, location string
}

// Bucket returns a Place in S3, without contacting it. It uses those keys, and looks for no others.
func Bucket(s slipway.BackupS3, accessKeyID, secretKey string) (Place, error) {
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("the endpoint must be an https:// or http:// URL, with no login or path")
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.IdleConnTimeout = 5 * time.Second // Nobody closes a Place.
	if secure && s.CA != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(s.CA)) {
			return nil, errors.New("the CA of the endpoint holds no PEM certificate")
		}
		transport.TLSClientConfig.RootCAs = roots
	}
	b := bucket{name: s.Bucket, location: s.Location()}
	if prefix := strings.Trim(s.Prefix, "/"); prefix != "" {
		b.prefix = prefix + "/"
	}
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.NewStaticV4(accessKeyID, secretKey, ""), Secure: secure, Region: s.Region, Transport: transport, MaxRetries: 3,
	})
	return b, err
}

func (b bucket) String() string { return b.location }

func (b bucket) Put(ctx context.Context, name string, content *io.SectionReader) error {
	// With MD5, which a bucket with object lock demands, the parts go one at a time through one buffer.
	options := minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true, ContentType: "application/octet-stream"}
	_, err := b.client.PutObject(ctx, b.name, b.prefix+name, content, content.Size(), options)
	if err != nil && ctx.Err() != nil {
		// The library tries this too, but with the context that has ended. What still stays is for Sweep.
		cleanup, cancel := afterwards(ctx)
		defer cancel()
		_ = b.client.RemoveIncompleteUpload(cleanup, b.name, b.prefix+name)
	}
	return explain(err)
}

func (b bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	return body, explain(err)
}

func (b bucket) Sizes(ctx context.Context) (map[string]int64, error) {
	sizes := map[string]int64{}
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + namePrefix}) {
		if object.Err != nil {
			return nil, explain(object.Err)
		}
		sizes[strings.TrimPrefix(object.Key, b.prefix)] = object.Size
	}
	return sizes, ctx.Err()
}

func (b bucket) Remove(ctx context.Context, name string) error {
	return explain(b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}))
}

func (b bucket) Sweep(ctx context.Context, abandoned func(Item) bool) (err error) {
	for upload := range b.client.ListIncompleteUploads(ctx, b.name, b.prefix+namePrefix, true) {
		if item, ok := parseName(strings.TrimPrefix(upload.Key, b.prefix)); ok && abandoned(item) {
			upload.Err = minio.Core{Client: b.client}.AbortMultipartUpload(ctx, b.name, upload.Key, upload.UploadID)
		}
		err = errors.Join(err, explain(upload.Err))
	}
	return err
}

// explain says what to do about a refusal.
func explain(err error) error {
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return fmt.Errorf("%w; give the server's CA as backup.s3.ca, or with --cacert", err)
	}
	switch code := minio.ToErrorResponse(err).Code; code {
	case minio.NoSuchKey:
		return fs.ErrNotExist
	case minio.NoSuchBucket:
		return errors.New("the bucket does not exist; make it first")
	case minio.InvalidAccessKeyID, "SignatureDoesNotMatch":
		return fmt.Errorf("the server refuses the keys (%s); check the access key ID and the secret key", code)
	case minio.AccessDenied:
		return fmt.Errorf("the server denies access (%w); the keys must be allowed to list, read, write and delete there", err)
	}
	return err
}
