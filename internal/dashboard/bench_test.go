package dashboard

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/slipway-k8s/slipway/internal/dashboard/browsertest"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

const fleetSize = 5000

// inFull adds the bulk of a real status, which the dashboard must read though it shows none of it.
func (s *sample) inFull() *sample {
	for _, n := range s.Nodes {
		for i := range n.Services {
			unit := &n.Services[i]
			unit.Digest = service.Digest([]byte(unit.Name))
			unit.BuiltInArgs = []string{"--config=/etc/slipway/" + unit.Name + ".json", "--health-socket=/run/slipway/" + unit.Name + ".sock", "--address=" + n.Address}
			if name := service.Name(unit.Name); name == service.Kubelet || name == service.Proxy {
				unit.Config = fmt.Appendf(nil, `{"address":%q,"other":%q}`, n.Address, strings.Repeat("the rest of its settings ", 36))
			}
		}
	}
	return s
}

// measure reports the processor time of the work, which unlike the clock's hardly depends on what else the machine does.
func measure(b *testing.B, name string, used func() time.Duration, prepare, work func(turn int)) {
	b.Run(name, func(b *testing.B) {
		var total time.Duration
		turn := 0
		for ; b.Loop(); turn++ {
			if prepare != nil {
				prepare(turn)
			}
			before := used()
			work(turn)
			total += used() - before
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(total.Seconds()*1000/float64(turn), "cpu-ms/op")
	})
}

// upgradingFleet returns a site in the middle of an upgrade, and a function that takes 40 more nodes through it.
func upgradingFleet(b *testing.B) (s *site, advance func()) {
	s = newSite(b)
	s.put(sampleCluster(fleetSize))
	s.lead()
	turn := 0
	advance = func() {
		s.publish(healthy(s.cluster).upgrade(1800+40*(turn%50), 40).inFull())
		turn++
	}
	advance()
	return s, advance
}

// BenchmarkFleet measures what a request costs the daemon, with its embedded store.
func BenchmarkFleet(b *testing.B) {
	s, advance := upgradingFleet(b)
	used := func() time.Duration {
		var usage syscall.Rusage
		testkit.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	ask := func(int) {
		if answer := s.get("/api/view", "Accept-Encoding", "gzip"); answer.Code != http.StatusOK {
			b.Errorf("%d: %s", answer.Code, answer.Body)
		}
	}
	measure(b, "first", used, func(int) { s.source.release(); runtime.GC() }, ask)
	measure(b, "changed", used, func(int) { advance(); runtime.GC() }, ask)
	measure(b, "unchanged", used, nil, ask)
	ask(0)
	b.Logf("the view has %d bytes, and %d compressed", len(s.source.last.document.plain), len(s.source.last.document.packed()))
}

// BenchmarkFleetInABrowser measures the page's main thread, from an action to the frame that shows it.
func BenchmarkFleetInABrowser(b *testing.B) {
	s, advance := upgradingFleet(b)
	v := serve(b, browsertest.Start(b, nil).NewTab(b), s)
	v.Open(v.url)
	v.Await("#pager", "5,000")
	_, err := chromedp.Call(v.Context(), performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"})
	testkit.Must(b, err)
	used := func() time.Duration {
		v.Do(`new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))`)
		result, err := chromedp.Call(v.Context(), performance.GetMetrics, cdp.Empty{})
		testkit.Must(b, err)
		i := slices.IndexFunc(result.Metrics, func(m *performance.Metric) bool { return m.Name == "ThreadTime" })
		return time.Duration(result.Metrics[i].Value * float64(time.Second))
	}
	measure(b, "update", used, nil, func(int) {
		v.Do(`window.updated = new Promise(done => new MutationObserver((_, observer) => { observer.disconnect(); done() })
			.observe(document.querySelector("#grid"), {childList: true, subtree: true})); 0`)
		advance()
		v.Do(`dispatchEvent(new Event("online")); updated`)
	})
	b.Logf("the page has %d elements", browsertest.Eval[int](v.Tab, `document.querySelectorAll("*").length`))
	measure(b, "search", used, func(int) { v.Do(`(box => { box.focus(); box.select() })(document.querySelector("#search"))`) }, func(turn int) { v.Press(strconv.Itoa(turn%4 + 1)) })
	v.Press(kb.Enter)
	measure(b, "arrow-key", used, nil, func(int) { v.Press(kb.ArrowDown) })
}
