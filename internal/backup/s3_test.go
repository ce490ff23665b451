//go:build mtest

package backup

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/backup/s3test"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// interrupting cancels once the first part of an upload has been sent.
type interrupting struct {
	io.ReaderAt
	cancel context.CancelFunc
}

func (i interrupting) ReadAt(p []byte, offset int64) (int, error) {
	if offset >= partSize {
		i.cancel()
	}
	return i.ReaderAt.ReadAt(p, offset)
}

func TestS3(t *testing.T) {
	server := s3test.Start(t, &testkit.ThisMachine{})
	open := func(secret string, edit func(*slipway.BackupS3)) Place {
		config := server.Config
		edit(&config)
		place, err := Bucket(config, s3test.AccessKeyID, secret)
		testkit.Must(t, err)
		return place
	}
	under := func(prefix string) Place {
		return open(s3test.SecretKey, func(c *slipway.BackupS3) { c.Prefix = prefix })
	}

	t.Run("as any place", func(t *testing.T) {
		for _, prefix := range []string{"/k8s/a b/", "k8s/a", ""} {
			checkPlace(t, under(prefix))
		}
	})
	t.Run("in several parts", func(t *testing.T) {
		item, err := Take(t.Context(), source(t, string(noise(partSize+1<<20))), state.ManualBackup, under("large"))
		if err != nil || item.Size <= partSize {
			t.Errorf("%+v: %v", item, err)
		}
	})
	t.Run("cut off", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		place, name := under("cut"), nameAt(0, "aa", state.ManualBackup)
		content := interrupting{bytes.NewReader(make([]byte, 2*partSize)), cancel}
		testkit.WantError(t, place.Put(ctx, name, io.NewSectionReader(content, 0, 2*partSize)), "canceled")
		wantFiles(t, place)
		for upload := range server.Client.ListIncompleteUploads(t.Context(), server.Config.Bucket, "cut/"+name, true) {
			t.Errorf("left %+v", upload)
		}
	})
	t.Run("mistakes", func(t *testing.T) {
		for want, place := range map[string]Place{
			"refuses the keys": open("wrong", func(*slipway.BackupS3) {}),
			"does not exist":   open(s3test.SecretKey, func(c *slipway.BackupS3) { c.Bucket = "other" }),
			"backup.s3.ca":     open(s3test.SecretKey, func(c *slipway.BackupS3) { c.CA = "" }),
		} {
			_, err := Take(t.Context(), source(t, "v"), state.ManualBackup, place)
			testkit.WantError(t, err, want, server.Config.Endpoint)
			_, err = List(t.Context(), place)
			testkit.WantError(t, err, want)
		}
	})
}
