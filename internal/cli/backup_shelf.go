package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/backup"
	"github.com/slipway-k8s/slipway/server"
)

const latestBackup = "latest"

// shelf is where a command looks for backups.
type shelf struct {
	backup.Place
	// clusterID is empty if the place was named by flags.
	clusterID string
}

// shelfChoice holds the flags that name a place when there is no store to ask.
type shelfChoice struct {
	*app
	from, endpoint, region, caFile string
}

func (a *app) shelfFlags(c *cobra.Command) *shelfChoice {
	s, flags := &shelfChoice{app: a}, c.Flags()
	flags.StringVar(&s.from, "from", "", "look in this `place`, a folder or s3://BUCKET/PREFIX, and not where the stored cluster says")
	flags.StringVar(&s.endpoint, "endpoint", "", "the `URL` of S3; the keys are $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY")
	flags.StringVar(&s.region, "region", "", "the bucket's `region` (default: ask the server)")
	flags.StringVar(&s.caFile, "cacert", "", "a PEM `file` with the CA of the endpoint")
	return s
}

func (s *shelfChoice) open(ctx context.Context) (found shelf, err error) {
	path, inS3 := strings.CutPrefix(s.from, "s3://")
	switch {
	case inS3:
		found.Place, err = s.bucket(path)
	case s.endpoint+s.region+s.caFile != "" || strings.Contains(s.from, "://"):
		err = errors.New("name a bucket as --from s3://BUCKET/PREFIX --endpoint URL")
	case s.from != "":
		found.Place = backup.Folder(s.from)
	default:
		err = s.withStore(ctx, func(session *session) (err error) {
			found, err = session.storedShelf(ctx)
			return err
		})
	}
	return found, err
}

func (s *shelfChoice) bucket(path string) (backup.Place, error) {
	id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
	if s.endpoint == "" || id == "" || secret == "" {
		return nil, errors.New("a bucket needs --endpoint, and its keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	config := slipway.BackupS3{Endpoint: s.endpoint, Region: s.region}
	config.Bucket, config.Prefix, _ = strings.Cut(path, "/")
	if s.caFile != "" {
		file, err := s.files.Open(s.caFile)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		defer func() { _ = file.Close() }()
		ca, err := io.ReadAll(io.LimitReader(file, 1<<20))
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		config.CA = strings.TrimPrefix(string(ca), "\ufeff")
	}
	return backup.Bucket(config, id, secret)
}

func (s *session) storedShelf(ctx context.Context) (shelf, error) {
	cluster, authority, err := s.clusterAndAuthority(ctx)
	if errors.Is(err, errNoCluster) {
		return shelf{}, errors.New("no cluster is stored that could say where its backups are; name the place with --from")
	} else if err != nil {
		return shelf{}, err
	}
	identity, err := s.store.Identity(ctx)
	if err != nil {
		return shelf{}, err
	}
	place, err := server.BackupPlace(ctx, s.serverOptions(authority), cluster)
	return shelf{place, identity.ClusterID}, err
}

// list counts the backups of other clusters, and leaves them out.
func (s shelf) list(ctx context.Context) (items []backup.Item, others int, err error) {
	items, err = backup.List(ctx, s)
	if s.clusterID == "" {
		return items, 0, err
	} else if errors.Is(err, fs.ErrNotExist) {
		return []backup.Item{}, 0, nil // The first backup makes the folder.
	}
	all := len(items)
	items = slices.DeleteFunc(items, func(i backup.Item) bool { return i.ClusterID != s.clusterID })
	return items, all - len(items), err
}

func (s shelf) latest(ctx context.Context) (string, error) {
	items, _, err := s.list(ctx)
	switch {
	case err != nil:
		return "", err
	case len(items) == 0:
		return "", fmt.Errorf("there is no backup in %s", s)
	case slices.ContainsFunc(items, func(i backup.Item) bool { return i.ClusterID != items[0].ClusterID }):
		return "", fmt.Errorf("%s holds backups of several clusters; name one that `ckecli backup list` shows", s)
	}
	return items[len(items)-1].Name, nil
}

// openBackup opens the user's file of that name if there is one and no place was named, and else the backup on the shelf.
func (s *shelfChoice) openBackup(ctx context.Context, name string) (file io.ReadCloser, where string, err error) {
	wantsLatest := name == "" || name == latestBackup
	if !wantsLatest && s.from == "" && (!backup.IsName(name) || !s.files.Missing(name)) {
		file, err = s.files.Open(name)
		return file, name, err
	}
	shelf, err := s.open(ctx)
	if err == nil && wantsLatest {
		name, err = shelf.latest(ctx)
	}
	if err != nil {
		return nil, "", err
	}
	where = shelf.String() + "/" + name
	if file, err = shelf.Open(ctx, name); errors.Is(err, fs.ErrNotExist) {
		return nil, "", fmt.Errorf("there is no backup %s; see `ckecli backup list`", where)
	} else if err != nil {
		return nil, "", fmt.Errorf("read %s: %w", where, err)
	}
	return file, where, nil
}
