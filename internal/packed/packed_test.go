package packed

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// sample has a chunk that cannot be compressed, one that can, and a short one.
func sample(t *testing.T) (path string, content []byte) {
	content = make([]byte, 2*ChunkSize+100)
	_, _ = rand.Read(content[:ChunkSize])
	path = filepath.Join(t.TempDir(), "program")
	testkit.Must(t, os.WriteFile(path, content, 0o600))
	return path, content
}

func wantRoundTrip(t *testing.T, c *Cache, path string, content []byte, offset int64, scarce bool) (frames []byte) {
	t.Helper()
	r, err := c.Open(path, offset, scarce)
	if err == nil {
		frames, err = io.ReadAll(r)
		err = errors.Join(err, r.Close())
	}
	got, unpackErr := io.ReadAll(Unpack(bytes.NewReader(frames), int64(len(content))-offset))
	if err := errors.Join(err, unpackErr); err != nil || !bytes.Equal(got, content[offset:]) {
		t.Errorf("from %d, %d bytes came out, and %v", offset, len(got), err)
	}
	return frames
}

func TestEveryCopyIsTheProgram(t *testing.T) {
	path, content := sample(t)
	c := NewCache(t.TempDir())
	var copies sync.WaitGroup
	for i := range int64(quickCopies) {
		copies.Go(func() { wantRoundTrip(t, c, path, content, i%3*ChunkSize, false) })
	}
	copies.Wait()
	if frames := wantRoundTrip(t, c, path, content, ChunkSize, false); codec(frames[0]) != small || len(frames) > 1000 {
		t.Errorf("a late copy has codec %d and %d bytes", frames[0], len(frames))
	}
	for scarce, want := range map[bool]codec{false: quick, true: small} {
		if frames := wantRoundTrip(t, NewCache(t.TempDir()), path, content, ChunkSize, scarce); codec(frames[0]) != want {
			t.Errorf("with scarce %v, the first copy has codec %d", scarce, frames[0])
		}
	}
}

func TestFramesAreMadeOnceAndDroppedWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, content := sample(t)
		c := NewCache(t.TempDir())
		frames := wantRoundTrip(t, c, path, content, 0, false)
		wantRoundTrip(t, c, path, content, 0, false)
		for _, p := range c.programs {
			if p.end.Load() != int64(len(frames)) {
				t.Errorf("%d bytes were made for %d", p.end.Load(), len(frames))
			}
			_, err := p.frames.WriteAt([]byte("rot"), 100)
			testkit.Must(t, err)
		}
		wantRoundTrip(t, c, path, content, 0, false)

		time.Sleep(keepFor)
		synctest.Wait()
		if left, _ := os.ReadDir(c.dir); len(c.programs)+len(left) > 0 {
			t.Errorf("left %v and %v", c.programs, left)
		}
	})
}

func TestTheCacheIsNotNeeded(t *testing.T) {
	path, content := sample(t)
	c := NewCache(filepath.Join(path, "under a file"))
	wantRoundTrip(t, c, path, content, 0, false)
	testkit.Must(t, os.WriteFile(path, []byte("replaced"), 0o600))
	wantRoundTrip(t, c, path, []byte("replaced"), 0, false)
}

func TestARepairedFileIsPackedAgain(t *testing.T) {
	path, damaged := sample(t)
	c := NewCache(t.TempDir())
	wantRoundTrip(t, c, path, damaged, 0, false)
	info, err := os.Stat(path)
	testkit.Must(t, err)
	spare, content := sample(t)
	testkit.Must(t, errors.Join(os.Chtimes(spare, time.Time{}, info.ModTime()), os.Rename(spare, path)))
	wantRoundTrip(t, c, path, content, 0, false)
}

func TestUnpackKeepsToTheStatedSize(t *testing.T) {
	for _, c := range []codec{quick, small} {
		for _, size := range []int{5000, 8 * ChunkSize} {
			frame := encode(make([]byte, frameSpace(size)), make([]byte, size), c)
			for _, stated := range []int64{4999, 5001, ChunkSize} {
				if got, err := io.ReadAll(Unpack(bytes.NewReader(frame), stated)); !errors.Is(err, ErrDamaged) || len(got) > 0 {
					t.Errorf("codec %d, %d bytes stated as %d: got %d and %v", c, size, stated, len(got), err)
				}
			}
		}
	}
	if _, err := io.ReadAll(Unpack(bytes.NewReader([]byte{9, 0, 0, 1, 0}), 1)); !errors.Is(err, ErrDamaged) {
		t.Errorf("an unknown codec gave %v", err)
	}
}
