package store

import (
	"reflect"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestAReportReaderDecodesOnlyWhatIsNew(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	reader, leader := s.NewReportReader(), must(s.Campaign(ctx, "first", longTTL))
	if p := must(reader.Read(ctx)); p != (Published{Leader: "first"}) {
		t.Fatalf("before any report: %+v", p)
	}
	passedAt := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	publish := func(r Report) *Report {
		t.Helper()
		passedAt = passedAt.Add(time.Minute)
		testkit.Must(t, leader.PublishStatus(ctx, slipway.ServerStatus{Timestamp: passedAt}, r))
		p := must(reader.Read(ctx))
		if !p.PassedAt.Equal(passedAt) || !reflect.DeepEqual(*p.Report, must(s.Report(ctx))) {
			t.Fatalf("the reader is not at the pass of %s", passedAt)
		}
		return p.Report
	}
	report := fleetReport(fleetFile(250), 0)
	first := publish(report)
	if publish(report) != first {
		t.Error("the same report was decoded again")
	}
	second := publish(withChange(report, 240))
	if &second.Status.Nodes[0].Services[0] != &first.Status.Nodes[0].Services[0] {
		t.Error("a part that had not changed was decoded again")
	}
	publish(fleetReport(fleetFile(3), 1))

	leader.Resign()
	if p := must(reader.Read(ctx)); p != (Published{}) {
		t.Errorf("without a leader: %+v", p)
	}
}
