package dashboard

import (
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/accessibility"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/dashboard/browsertest"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// hangUp makes a visit's gate close the connection without an answer.
const hangUp = -1

// visit is a tab on a site that is mounted as the daemon mounts it.
type visit struct {
	*browsertest.Tab
	site *site
	url  string
	// gate, unless it is 0, is the status that requests for data get.
	gate atomic.Int32
	// expected begins the console's lines that the test has provoked.
	expected string
}

func serve(t testing.TB, tab *browsertest.Tab, s *site) *visit {
	v := &visit{Tab: tab.For(t), site: s}
	server := httptest.NewServer(http.StripPrefix("/dashboard", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch gate := int(v.gate.Load()); {
		case gate == 0 || !strings.HasPrefix(r.URL.Path, "/api/"):
			s.ServeHTTP(w, r)
		case gate == hangUp:
			panic(http.ErrAbortHandler)
		default:
			http.Error(w, "not now", gate)
		}
	})))
	v.url = server.URL + "/dashboard/"
	t.Cleanup(func() {
		defer server.Close()
		requests, complaints := v.Journal()
		v.Open("about:blank")
		v.Journal()
		if !slices.Contains(requests, v.url+"api/view") {
			t.Errorf("the page never asked for its view, but for %q", requests)
		}
		for _, url := range requests {
			if !strings.HasPrefix(url, v.url) {
				t.Errorf("the page asked for %s", url)
			}
		}
		for _, complaint := range complaints {
			if v.expected == "" || !strings.HasPrefix(complaint, v.expected) {
				t.Errorf("the console shows: %s", complaint)
			}
		}
	})
	return v
}

// see is Await without the wait for the next poll. It goes on prompting, since the page ignores that during a request.
func (v *visit) see(selector string, phrases ...string) {
	v.Helper()
	v.Do(`dispatchEvent(new Event("online")); window.prompting = setInterval(() => dispatchEvent(new Event("online")), 250)`)
	v.Await(selector, phrases...)
	v.Do(`clearInterval(prompting)`)
}

func (v *visit) want(expression, want string) {
	v.Helper()
	if got := browsertest.Eval[string](v.Tab, "String("+expression+")"); got != want {
		v.Fatalf("%s is %.300q, want %q", expression, got, want)
	}
}

// wantFocus names a cell of the grid by its node and column.
func (v *visit) wantFocus(want string) {
	v.Helper()
	v.want(`(e => e.closest("#grid") ? e.parentElement.querySelector("strong").textContent + "/" + e.cellIndex : e.id || e.textContent)(document.activeElement)`, want)
}

func TestInABrowser(t *testing.T) {
	tab := browsertest.Start(t, nil).NewTab(t)
	for _, tc := range []struct {
		name string
		// nodes is 0 for an empty store.
		nodes int
		test  func(*visit)
	}{
		{"follows the store", 0, followsTheStore},
		{"never passes old news off as health", 5, marksOldNews},
		{"shows nothing when refused", 5, clearsWhenRefused},
		{"keeps markup as text", 5, keepsMarkupAsText},
		{"works by keyboard", 50, worksByKeyboard},
		{"is legible in both modes and when narrow", 8, isLegible},
		{"holds a fleet", 0, holdsAFleet},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var s *site
			if tc.nodes == 0 {
				s = newSite(t)
			} else {
				s = newHealthySite(t, tc.nodes)
			}
			v := serve(t, tab, s)
			if v.Open(v.url); tc.nodes > 0 {
				v.Await("#verdict", "All is well")
			}
			tc.test(v)
		})
	}
}

func followsTheStore(v *visit) {
	s := v.site
	v.Await("#notice", "No cluster yet", "ckecli apply")
	v.Screenshot("empty")

	s.put(sampleCluster(5))
	v.Await("#verdict", "No controller leads") // By the page's own timer.
	v.Await("#grid", "cp1", "w2", "Unknown")
	s.lead()
	s.publish(healthy(s.cluster))
	v.see("#verdict", "All is well", "Available True", "Failing False")
	v.want("document.title", "All is well · sample · Slipway")
	v.Await("#etcd", "Healthy", "cp1 leader", "if 1 member fails")
	v.Await("#certificates", "5 certificates on nodes", "Valid")

	v.Click("#grid tbody tr:last-child th")
	v.Await("#detail", "w2", "SSH Connected", "kubelet.crt", "topology.kubernetes.io/zone=rack0")
	s.publish(healthy(s.cluster).switchOff("w2"))
	s.enqueue(func(st *state.State) []state.Swap { return st.AddReboots("10.0.0.4") })
	s.record(slipway.Record{Status: slipway.RecordCancelled, Info: "update etcd on cp2: generation 1, wanted 2", Error: "it keeps exiting", StartAt: time.Now()})
	v.see("#detail", "Unreachable", "Not connected")
	v.Press(kb.Escape)
	v.Await("#verdict", "needs attention", "w2 is unreachable", "no route to host")
	v.Await("#grid tbody tr", "w2", "Unreachable")
	v.Await("#plan", "Failed", "connect to w2")
	v.Await("#certificates", "4 certificates on nodes", "Not counted: 1 node")
	v.see("#reboots", "Queued", "w1")
	v.Await("#history", "Failed", "update etcd on cp2 · generation 1", "it keeps exiting")
	v.want(`document.querySelector("[role=status]").textContent`, "The cluster needs attention")
}

func marksOldNews(v *visit) {
	s := v.site
	v.expected = "Failed to load resource"
	wantMarked := func(verdict string) {
		v.Helper()
		v.see("#verdict h2", verdict)
		v.Await("#outdated", verdict, "What you see is from")
		v.want(`/All is well|Healthy/.test(document.title + document.querySelector("header").innerText)`, "false")
		v.want(`new Set([...document.querySelectorAll(".icon.ok .outline, .icon.idle .sign")].map(e => getComputedStyle(e)[e.matches(".sign") ? "stroke" : "fill"])).size`, "1")
	}
	wantWell := func() {
		v.Helper()
		v.see("#verdict", "All is well")
		v.want(`document.querySelector("#outdated").hidden`, "true")
	}

	v.gate.Store(hangUp)
	wantMarked("The connection is lost")
	v.Screenshot("connection-lost")
	v.gate.Store(http.StatusServiceUnavailable)
	wantMarked("The daemon cannot give the status")
	v.gate.Store(0)
	wantWell()

	// As after the machine has slept: the page knows before any request has failed.
	v.want(`(real => { Date.now = () => real() + 3.6e6; dispatchEvent(new Event("focus")); Date.now = real; return document.title })(Date.now)`,
		"The connection is lost · sample · Slipway")
	wantWell()

	s.ahead.Store(int64(10 * time.Minute))
	wantMarked("The status is stale")
	v.see("#outdated", "10 min ago")
	v.gate.Store(hangUp)
	v.see("#outdated", "The connection is lost", "min ago") // The status is no younger for that.
	v.gate.Store(0)
	s.publish(healthy(s.cluster))
	wantWell()

	s.leader.Resign()
	v.see("#verdict", "No controller leads")
	v.want(`document.querySelectorAll("#grid .ok, #etcd .ok, #verdict .ok").length`, "0")
	v.Screenshot("no-leader")
}

func clearsWhenRefused(v *visit) {
	v.expected = "Failed to load resource"
	for status, title := range map[int32]string{http.StatusUnauthorized: "You are not logged in", http.StatusForbidden: "You may not see"} {
		v.Click("#grid tbody th")
		v.Await("#detail", "kubelet.crt")
		v.gate.Store(status)
		v.see("#notice", title, "ckecli dashboard")
		v.want(`document.documentElement.outerHTML.match(/sample|cp1|10\.0\.0|control-1|kubelet|1\.35/)`, "null")
		v.want(`document.querySelector("dialog").open`, "false")
		v.gate.Store(0)
		v.see("#verdict", "All is well")
	}
}

func keepsMarkupAsText(v *visit) {
	const markup = `<img src=x><b id="made">&amp;</b>`
	s, c := v.site, sampleCluster(5)
	c.Name, c.Nodes[3].Hostname, c.Nodes[4].Hostname = markup, markup, "w\u202e2"
	s.put(c)
	status := healthy(c)
	n := status.node(markup)
	n.Labels[markup], n.Services[1].Name, n.Services[0].Healthy, n.Services[0].Message = markup, markup, false, markup
	status.add(slipway.Difference{Summary: markup, Reason: "`" + markup + "`", Error: markup, Node: n.Address, State: slipway.DifferenceFailed})
	status.set(slipway.ConditionFailing, slipway.ConditionTrue, markup, markup)
	status.Etcd.Members[1].Message = markup
	s.publish(status)
	s.record(slipway.Record{Info: markup, Error: markup})
	s.enqueue(func(st *state.State) []state.Swap {
		return st.AddRepair(slipway.RepairEntry{Address: n.Address, Operation: markup})
	})

	for _, place := range []string{"#repairs", "h1", "#verdict", "#grid", "#plan", "#etcd", "#rollouts", "#history"} {
		v.see(place, markup)
	}
	v.Await("#grid", "w2")
	v.Click("#grid tbody th")
	v.Await("#detail", markup+"="+markup)
	v.want(`document.querySelectorAll("b, #made, main img, dialog img, h1 img").length`, "0")
}

func worksByKeyboard(v *visit) {
	s := v.site
	v.Press(kb.Tab)
	v.wantFocus("Skip to the nodes")
	v.Press("/")
	v.wantFocus("search")
	v.Press(kb.Tab)
	v.wantFocus("cp1/0")
	v.want("getComputedStyle(document.activeElement).outlineStyle", "solid")
	for _, move := range []struct{ keys, to string }{
		{kb.ArrowUp + kb.ArrowLeft, "cp1/0"}, {kb.ArrowDown + kb.ArrowRight + kb.ArrowRight, "cp2/2"}, {kb.End, "cp2/13"},
		{kb.PageDown + kb.Home, "w19/0"}, {kb.ArrowUp + kb.ArrowUp, "w17/0"}, {kb.ArrowDown + kb.ArrowRight, "w18/1"}, {kb.Tab, "Previous"},
	} {
		v.Press(move.keys)
		v.wantFocus(move.to)
	}
	v.Press(kb.Tab, chromedp.ModifierShift)
	v.wantFocus("w18/1")

	// An update moves the rows and adds to the top of the page, under the viewer's feet.
	const place = `document.activeElement.getBoundingClientRect().top`
	v.Do(`document.querySelector("#nodes").scrollIntoView(); scrollBy(0, 150)`)
	before := browsertest.Eval[float64](v.Tab, place)
	s.publish(healthy(s.cluster).switchOff("w40"))
	v.see("#verdict", "w40 is unreachable")
	v.wantFocus("w18/1")
	if after := browsertest.Eval[float64](v.Tab, place); math.Abs(after-before) > 2 {
		v.Errorf("the focused cell moved on the screen, from %.0f to %.0f", before, after)
	}

	// The focus follows its node to another page.
	s.publish(healthy(s.cluster).switchOff("w18"))
	v.see("#pager", "1–20 of 50")
	v.wantFocus("w18/1")
	v.Press(kb.Enter)
	v.Await("#detail", "w18", "Not connected")
	v.wantFocus("Close")
	v.Press(kb.Escape)
	v.wantFocus("w18/1")
	v.Press(kb.End, chromedp.ModifierCtrl)
	v.wantFocus("w47/13")

	v.Press("/W4 10.0.0.7" + kb.Enter)
	v.wantFocus("w4/13")
	v.want(`document.querySelectorAll("#grid tbody tr").length`, "1")
	v.want(`document.querySelector("[aria-live]").textContent`, "1 node matches")

	tree, err := chromedp.Call(v.Context(), accessibility.GetFullAXTree, accessibility.GetFullAXTreeParams{})
	testkit.Must(v, err)
	var spoken []string
	for _, n := range tree.Nodes {
		if !n.Ignored && n.Role != nil && n.Name != nil {
			spoken = append(spoken, strings.ReplaceAll(string(n.Role.Value)+" "+string(n.Name.Value), `"`, ""))
		}
	}
	for _, want := range []string{
		"grid Nodes", "columnheader kube-apiserver", "rowheader w4 10.0.0.7", "gridcell Healthy", "gridcell Not on this node",
		"region Plan", "heading The cluster needs attention", "image Map of all nodes: 49 Ready, 1 Unreachable",
	} {
		if !slices.Contains(spoken, want) {
			v.Errorf("a screen reader finds no %q among %q", want, spoken)
		}
	}
}

// faintText lists the text that has less than WCAG's contrast of 4.5 to what lies behind it.
const faintText = `(() => {
	const paint = Object.assign(document.createElement("canvas"), {width: 1, height: 1}).getContext("2d", {willReadFrequently: true});
	const luminance = (...layers) => {
		for (const colour of layers) { paint.fillStyle = colour; paint.fillRect(0, 0, 1, 1); }
		const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map(c => (c /= 255) <= .04045 ? c / 12.92 : ((c + .055) / 1.055) ** 2.4);
		return .2126 * r + .7152 * g + .0722 * b + .05;
	};
	const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
	return [...document.querySelectorAll("body *")].filter(e => {
		if (!e.checkVisibility() || ![...e.childNodes].some(n => n.data?.trim())) return false;
		const ratio = luminance(...behind(e)) / luminance(getComputedStyle(e).color);
		return Math.max(ratio, 1 / ratio) < 4.5;
	}).map(e => e.textContent);
})()`

func isLegible(v *visit) {
	s := v.site
	status := healthy(s.cluster).upgrade(4, 1).switchOff("w5")
	status.node("w4").Services[4].Running = false
	status.Etcd.Members[2].InSync, status.Etcd.Members[2].Message = false, "it is 1200 entries behind"
	s.publish(status)
	trust := sampleTrust(v, 20*24*time.Hour).WithRotation(state.KindCA, state.Rotation{Stage: state.StageWaiting})
	testkit.Must(v, s.leader.Record(s.Context(), state.PutTrust(trust)))
	testkit.Must(v, s.store.SetPaused(s.Context(), true))
	v.see("#rollouts", "Paused", "Upgrade to Kubernetes 1.36.1", "4/8", "Key rotation", "ckecli rotate finish", "Rolling out")
	v.Screenshot("everything")

	const background, light, dark = "getComputedStyle(document.body).backgroundColor", "rgb(243, 245, 248)", "rgb(14, 18, 24)"
	v.want(background, light)
	v.want(faintText, "")
	v.SetDark(true)
	v.want(background, dark)
	v.want(faintText, "")
	v.Click("#theme")
	v.Open(v.url)
	v.Await("#theme", "light")
	v.want(background, light)
	v.Do("localStorage.clear()")
	v.SetDark(false)

	v.Resize(360, 740)
	defer v.Resize(1360, 900)
	v.Await("#rollouts", "Paused")
	v.want("document.documentElement.scrollWidth", "360")
	v.Screenshot("narrow")
}

// holdsAFleet has just enough nodes for each bound and for numbers with a comma. The benchmarks have a whole fleet.
func holdsAFleet(v *visit) {
	s := v.site
	s.put(sampleCluster(1100))
	s.lead()
	s.publish(healthy(s.cluster).upgrade(50, 40).switchOff("w1000").switchOff("w1001").switchOff("w77"))
	s.enqueue(func(st *state.State) []state.Swap {
		var addresses []string
		for _, n := range s.cluster.Nodes[:60] {
			addresses = append(addresses, n.Address)
		}
		return st.AddReboots(addresses...)
	})
	v.see("#reboots", "60 open", "And 10 more")
	v.Await("#verdict", "3 nodes are unreachable", "w77, w1000, w1001")
	v.Await("#plan", "1,010 waiting", "and 1,009 more like it")
	v.Await("#pager", "1–20 of 1,100")
	if elements := browsertest.Eval[int](v.Tab, `document.querySelectorAll("*").length`); elements > 3000 {
		v.Errorf("the page has %d elements", elements)
	}
	v.Screenshot("fleet")

	v.Click("#map")
	v.Await("#detail", "worker", "Kubernetes Ready")
	v.Press(kb.Escape)
	v.Click(`#filters [value="Not well"]`)
	v.want(`[...document.querySelectorAll("#grid strong")].map(e => e.textContent)`, "w77,w1000,w1001")
	v.Click(`#filters [value="All"]`)
	v.Press("/w1097" + kb.Enter + kb.Enter)
	v.Await("#detail", "10.0.4.100", "update kubelet on w1097")
}
