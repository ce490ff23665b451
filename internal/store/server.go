package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"

	"github.com/slipway-k8s/slipway/internal/filelock"
)

// keptRevisions is how much of etcd's history survives a compaction.
const keptRevisions = 1000

// server is the embedded etcd. It has a gRPC server of ours in place of etcd's listeners,
// because those wait for seconds on open watches when they close.
type server struct {
	lock     *filelock.Lock
	etcd     *embed.Etcd
	listener net.Listener
	grpc     *grpc.Server
}

// startServer takes charge of lock, even if it fails.
func startServer(ctx context.Context, dataDir, socket string, lock *filelock.Lock) (*server, error) {
	s := &server{lock: lock}
	err := s.startEtcd(ctx, dataDir)
	if err == nil {
		err = s.listen(socket)
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *server) startEtcd(ctx context.Context, dataDir string) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // This is how etcd reports most damage.
			err = fmt.Errorf("%v", cause)
		}
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("start etcd in %s: %w; check the free space, and restore the folder from a backup if it is damaged", dataDir, err)
		}
	}()
	if err := checkDatabase(datadir.ToBackendFileName(dataDir)); err != nil {
		return err
	}
	if s.etcd, err = embed.StartEtcd(etcdConfig(dataDir)); err != nil {
		return err
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
	case <-s.etcd.Server.StopNotify():
		return errors.New("it stopped by itself")
	case <-ctx.Done():
		return ctx.Err()
	}
	// etcd's compactor first runs after five minutes, which a command seldom lives to see.
	if kv := s.etcd.Server.KV(); kv.Rev()-kv.FirstRev() > 2*keptRevisions {
		_, _ = s.etcd.Server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: kv.Rev() - keptRevisions})
	}
	return nil
}

// checkDatabase finds what would make etcd panic in a goroutine of its own, where nobody can recover.
func checkDatabase(path string) error {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: 5 * time.Second})
	if err != nil {
		return err
	}
	return db.Close()
}

func etcdConfig(dataDir string) *embed.Config {
	c := embed.NewConfig()
	c.Name, c.Dir = "slipway", dataDir
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	c.ListenPeerUrls, c.ListenClientUrls = nil, nil
	// The election is waited for at each start, and the ticks are most of what an idle daemon does. etcd allows no fewer than five.
	c.TickMs, c.ElectionMs = 20, 100
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModeRevision, strconv.Itoa(keptRevisions)
	// A lone member has no follower to keep a log for, and a short log makes a quick start.
	c.SnapshotCount, c.SnapshotCatchUpEntries, c.MaxSnapFiles, c.MaxWalFiles = 1000, 10, 2, 2
	// Only etcd's last words reach the terminal: it logs errors even on a clean close.
	lastWords := zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), os.Stderr, zapcore.PanicLevel)
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(lastWords, zap.WithFatalHook(zapcore.WriteThenPanic)))
	return c
}

func (s *server) listen(socket string) (err error) {
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if s.listener, err = net.Listen("unix", socket); err != nil {
		return fmt.Errorf("%w; the state folder must be on a local file system, and have a short path where there is no /proc", err)
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return err
	}
	s.grpc = v3rpc.Server(s.etcd.Server, nil, nil)
	go func() { _ = s.grpc.Serve(s.listener) }()
	return nil
}

// stop cuts off calls in flight. Their callers repeat them with the next server.
func (s *server) stop() {
	if s.listener != nil {
		_ = s.listener.Close()
	}
	if s.grpc != nil {
		s.grpc.Stop()
	}
	if s.etcd != nil {
		s.etcd.Close()
	}
	s.lock.Release()
}
