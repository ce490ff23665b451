package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestSuccession(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, cfg config.Config) {
		a, b := open(t, cfg), open(t, cfg)
		if _, err := b.Leader(ctx); !errors.Is(err, ErrNoLeader) {
			t.Fatalf("Leader: %v", err)
		}
		first := must(a.Campaign(ctx, "a", longTTL))
		if _, err := b.TryCampaign(ctx, "b", longTTL); !errors.Is(err, ErrNotLeader) || must(b.Leader(ctx)) != "a" {
			t.Fatalf("TryCampaign: %v", err)
		}
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		if _, err := b.Campaign(brief, "b", longTTL); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Campaign: %v", err)
		}
		for _, status := range []slipway.RecordStatus{slipway.RecordRunning, slipway.RecordNew, slipway.RecordCompleted} {
			testkit.Must(t, first.BeginRecord(ctx, &slipway.Record{Status: status}))
		}
		testkit.Must(t, first.PublishStatus(ctx, slipway.ServerStatus{}, Report{}))

		won := make(chan *Leadership)
		go func() { won <- must(b.Campaign(ctx, "b", longTTL)) }()
		must(a.kv.Delete(ctx, first.key))
		receive(ctx, t, first.Done())
		second := receive(ctx, t, won)
		if !first.Token().Before(second.Token()) || must(a.Leader(ctx)) != "b" {
			t.Errorf("tokens %v, then %v", first.Token(), second.Token())
		}
		if _, err := b.ServerStatus(ctx); !errors.Is(err, ErrNotFound) {
			t.Errorf("the predecessor's status: %v", err)
		}
		var statuses []slipway.RecordStatus
		for _, r := range must(b.Records(ctx, 0)) {
			statuses = append(statuses, r.Status)
		}
		if fmt.Sprint(statuses) != "[completed cancelled cancelled]" {
			t.Errorf("records: %v", statuses)
		}
	})
}

func TestLeaderToken(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	if _, err := s.LeaderToken(ctx); !errors.Is(err, ErrNoLeader) {
		t.Fatalf("without a leader: %v", err)
	}
	l := must(s.Campaign(ctx, "one", longTTL))
	put(ctx, t, s, named("a"))
	if got := must(s.LeaderToken(ctx)); got != l.Token() {
		t.Errorf("got %v, and the leader has %v", got, l.Token())
	}
}

func TestDeposedLeaderWritesNothing(t *testing.T) {
	ctx, s := testContext(t), open(t, external(t))
	old := must(s.Campaign(ctx, "old", longTTL))
	testkit.Must(t, old.BeginRecord(ctx, &slipway.Record{}))
	old.Resign()
	current := must(s.Campaign(ctx, "new", longTTL))
	before := etcdRevision(ctx, s)
	for name, write := range map[string]func(*Leadership) error{
		"Record":        func(l *Leadership) error { return l.Record(ctx, member("a")) },
		"CheckCurrent":  func(l *Leadership) error { return l.CheckCurrent(ctx, 0) },
		"BeginRecord":   func(l *Leadership) error { return l.BeginRecord(ctx, &slipway.Record{}) },
		"UpdateRecord":  func(l *Leadership) error { return l.UpdateRecord(ctx, &slipway.Record{ID: 1}) },
		"PublishStatus": func(l *Leadership) error { return l.PublishStatus(ctx, slipway.ServerStatus{}, Report{}) },
		"CreateKeys":    func(l *Leadership) error { return l.CreateKeys(ctx, state.Trust{}, nil) },
	} {
		// This one has not heard of its fall, so only etcd can stop it.
		unaware := &Leadership{store: s, key: old.key, token: old.token, lease: current.lease, mirror: current.mirror}
		unaware.life, unaware.end = context.WithCancel(ctx)
		if err := write(unaware); !errors.Is(err, ErrDeposed) || etcdRevision(ctx, s) != before {
			t.Errorf("%s: %v", name, err)
		}
		receive(ctx, t, unaware.Done())
	}
}

// relay stands between a client and the test's etcd, and returns its URL and a way to cut the line.
func relay(endpoint string) (string, func()) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	line, cut := context.WithCancel(context.Background())
	context.AfterFunc(line, func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far := must(net.Dial("tcp", strings.TrimPrefix(endpoint, "http://")))
			context.AfterFunc(line, func() { _, _ = near.Close(), far.Close() })
			go func() { _, _ = io.Copy(near, far) }()
			go func() { _, _ = io.Copy(far, near) }()
		}
	}()
	return "http://" + listener.Addr().String(), cut
}

func TestLeaderThatIsCutOffStepsDown(t *testing.T) {
	ctx, cfg := testContext(t), external(t)
	other := open(t, cfg)
	endpoint, cut := relay(cfg.Endpoints[0])
	cfg.Endpoints = []string{endpoint}
	l := must(open(t, cfg).Campaign(ctx, "cut off", 3*time.Second))
	cut()
	receive(ctx, t, l.Done())
	must(other.Campaign(ctx, "other", longTTL))
}

func TestCheckCurrent(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	l := must(s.Campaign(ctx, "one", longTTL))
	testkit.Must(t, l.CheckCurrent(ctx, put(ctx, t, s, named("a"))))
	put(ctx, t, s, named("b"))
	if err := l.CheckCurrent(ctx, 1); !errors.Is(err, ErrGenerationMismatch) {
		t.Errorf("an old generation: %v", err)
	}
	testkit.Must(t, s.SetPaused(ctx, true))
	if err := l.CheckCurrent(ctx, 2); !errors.Is(err, ErrPaused) {
		t.Errorf("paused: %v", err)
	}
}

func TestManyRecords(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	l := must(s.Campaign(ctx, "one", longTTL))
	oldest := slipway.Record{}
	testkit.Must(t, l.BeginRecord(ctx, &oldest))

	const total = keptRecords + 200
	started, stop := make(chan struct{}), errors.New("enough")
	start := sync.OnceFunc(func() { close(started) })
	var group errgroup.Group
	group.Go(func() error {
		var last int64
		err := s.FollowRecords(ctx, 20, func(r slipway.Record) error {
			start()
			if last++; r.ID != last {
				return fmt.Errorf("followed record %d in place of %d", r.ID, last)
			}
			if last == total {
				return stop
			}
			return nil
		})
		if errors.Is(err, stop) {
			return nil
		}
		return err
	})
	receive(ctx, t, started)
	for range total - 1 {
		group.Go(func() error { return l.BeginRecord(ctx, &slipway.Record{}) })
	}
	testkit.Must(t, group.Wait())

	testkit.Must(t, l.UpdateRecord(ctx, &oldest))
	testkit.Must(t, l.UpdateRecord(ctx, &slipway.Record{ID: total, Info: "updated"}))
	records := must(s.Records(ctx, 0))
	if len(records) != keptRecords || records[0].Info != "updated" || records[0].Targets == nil || len(must(s.Records(ctx, 3))) != 3 {
		t.Errorf("%d records, the newest %+v", len(records), records[0])
	}
	if next := string(must(s.getOne(ctx, nextRecordKey)).Value); next != fmt.Sprint(total+1) {
		t.Errorf("the counter is %s", next)
	}
}

func TestLargeReport(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, cfg config.Config) {
		s := open(t, cfg)
		l := must(s.Campaign(ctx, "one", longTTL))
		changed := s.WatchReport(ctx)
		receive(ctx, t, changed)
		report := Report{Refresh: 7}
		for range 5000 {
			report.Status.Plan = append(report.Status.Plan, slipway.Difference{Reason: noise(20)})
		}
		testkit.Must(t, l.PublishStatus(ctx, slipway.ServerStatus{}, report))
		receive(ctx, t, changed)
		if !reflect.DeepEqual(report, must(s.Report(ctx))) || count(ctx, s, reportChunkPrefix) < 2 {
			t.Error("the report came back changed, or was not in chunks")
		}

		written := must(s.getOne(ctx, reportKey)).ModRevision
		testkit.Must(t, l.PublishStatus(ctx, slipway.ServerStatus{Phase: slipway.PhaseCompleted}, report))
		if must(s.getOne(ctx, reportKey)).ModRevision != written || must(s.ServerStatus(ctx)).Phase != slipway.PhaseCompleted {
			t.Error("an unchanged report was written, or the status was not")
		}
		testkit.Must(t, l.PublishStatus(ctx, slipway.ServerStatus{}, Report{}))
		receive(ctx, t, changed)
		if n := count(ctx, s, reportChunkPrefix); n != 0 {
			t.Errorf("%d old chunks are left", n)
		}
		l.Resign()
		receive(ctx, t, changed)
		if _, err := s.Report(ctx); !errors.Is(err, ErrNotFound) {
			t.Errorf("after resigning: %v", err)
		}
	})
}
