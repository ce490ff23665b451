package dashboard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/dashboard/browsertest"
	"github.com/slipway-k8s/slipway/internal/service"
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

// BenchmarkFleet measures what a request costs the daemon, in the middle of an upgrade.
func BenchmarkFleet(b *testing.B) {
	s := newHealthySite(b, fleetSize)
	s.publish(healthy(s.cluster).upgrade(1800, 40).inFull())
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			s.source.release()
			b.ReportMetric(float64(s.get("/api/view", "Accept-Encoding", "gzip").Body.Len()), "bytes-sent")
		}
		b.ReportMetric(float64(len(s.source.last.document.plain)), "bytes-unpacked")
	})
	b.Run("unchanged", func(b *testing.B) {
		tag := s.get("/api/view").Header().Get("ETag")
		for b.Loop() {
			s.get("/api/view", "If-None-Match", tag)
		}
	})
	b.Run("changed", func(b *testing.B) {
		for moved := 1801; b.Loop(); moved++ {
			b.StopTimer()
			s.publish(healthy(s.cluster).upgrade(moved%4000, 40).inFull())
			b.StartTimer()
			s.get("/api/view", "Accept-Encoding", "gzip")
		}
	})
}

// BenchmarkFleetInABrowser reports the page's own time for each action, up to the end of its layout.
func BenchmarkFleetInABrowser(b *testing.B) {
	s := newHealthySite(b, fleetSize)
	s.publish(healthy(s.cluster).upgrade(1800, 40).inFull())
	v := serve(b, browsertest.Start(b, nil).NewTab(b), s)
	measure := func(name string, once func(turn int) float64) {
		b.Run(name, func(b *testing.B) {
			total, turn := 0.0, 0
			for ; b.Loop(); turn++ {
				total += once(turn)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total/float64(turn), "ms/op")
			b.ReportMetric(browsertest.Eval[float64](v.Tab, `document.querySelectorAll("*").length`), "elements")
		})
	}
	timed := func(script string) float64 {
		return browsertest.Eval[float64](v.Tab, `(async began => { `+script+`; document.body.offsetHeight; return performance.now() - began })(performance.now())`)
	}
	measure("load", func(int) float64 {
		v.Open(v.url)
		v.Await("#pager", "5,000")
		return browsertest.Eval[float64](v.Tab, "performance.now()")
	})
	measure("update", func(turn int) float64 {
		s.publish(healthy(s.cluster).upgrade(1800+40*(turn%50+1), 40).inFull())
		s.get("/api/view") // The daemon's share is measured above.
		return timed(`await new Promise(shown => {
			new MutationObserver((_, self) => { self.disconnect(); shown() }).observe(document.querySelector("#grid"), {childList: true, subtree: true});
			dispatchEvent(new Event("online"));
			setTimeout(shown, 2500); // The page's own poll may have been first.
		})`)
	})
	measure("search", func(turn int) float64 {
		return timed(fmt.Sprintf(`const box = document.querySelector("#search"); box.value = "w%d"; box.dispatchEvent(new Event("input"))`, turn%4+1))
	})
	measure("arrow-key", func(int) float64 {
		return timed(`document.querySelector('#grid [tabindex="0"]').focus(); document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowDown", bubbles: true}))`)
	})
}
