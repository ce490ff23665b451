// Package browsertest drives headless Chromium for the dashboard's tests. The browser can reach only loopback.
package browsertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// ScreenshotsVariable names the folder that Tab.Screenshot saves to. If it is unset, none is taken.
const ScreenshotsVariable = "CKE_SCREENSHOTS"

const patience = 2 * time.Minute

// Find returns Chromium's path. Without one it skips the test, or fails it under CI.
func Find(t testing.TB) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatal("chromium is not on PATH, and under CI no test may be skipped")
	}
	t.Skip("skipped this test in a browser: chromium is not on PATH")
	return ""
}

// Browser is a Chromium with a fresh profile, which ends with the test.
type Browser struct{ ctx context.Context }

// Start runs Chromium, through the command that wrap makes of it unless that is nil.
func Start(t testing.TB, wrap func(program string, args ...string) *exec.Cmd) *Browser {
	path := Find(t)
	profile, err := os.MkdirTemp("", "chromium")
	testkit.Must(t, err)
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.UserDataDir(profile), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
			if wrap != nil {
				wrapped := wrap(cmd.Path, cmd.Args[1:]...)
				cmd.Path, cmd.Args, cmd.Env = wrapped.Path, wrapped.Args, wrapped.Env
			}
		}),
	}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update",
		"disable-sync", "no-proxy-server", "hide-scrollbars",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator)
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // It may be gone with its lab.
		release()
		// Its helpers may write to the profile a moment longer.
		testkit.Eventually(t, "the removal of the browser's profile", func() bool { return os.RemoveAll(profile) == nil })
	})
	testkit.Must(t, chromedp.Do(ctx))
	return &Browser{ctx}
}

// Tab is one page. Each method ends the test if it fails.
type Tab struct {
	testing.TB
	ctx context.Context
	*journal
}

type journal struct {
	mu                   sync.Mutex
	requests, complaints []string
}

// NewTab returns an empty tab of a laptop's size, in light mode, which closes with the test.
func (b *Browser) NewTab(t testing.TB) *Tab {
	ctx, cancel := chromedp.NewContext(b.ctx)
	t.Cleanup(cancel)
	tab := &Tab{t, ctx, &journal{}}
	testkit.Must(t, chromedp.Listen(ctx, tab.note))
	tab.Resize(1360, 900)
	tab.SetDark(false)
	return tab
}

// For returns the same tab for a subtest.
func (tab *Tab) For(t testing.TB) *Tab { return &Tab{t, tab.ctx, tab.journal} }

func (j *journal) note(event any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		j.requests = append(j.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		j.complaints = append(j.complaints, fmt.Sprint(e.ExceptionDetails.Text, " ", e.ExceptionDetails.Exception.Description))
	case *runtime.EventConsoleAPICalled:
		j.complaints = append(j.complaints, fmt.Sprint("console.", e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" || e.Entry.Level == "warning" {
			j.complaints = append(j.complaints, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

// Journal returns, and forgets, the URLs that the tab has asked for and what its console has shown.
func (j *journal) Journal() (requests, complaints []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	requests, complaints, j.requests, j.complaints = j.requests, j.complaints, nil, nil
	return requests, complaints
}

// Run returns the result of an action.
func Run[T any](tab *Tab, action chromedp.Action[T]) T {
	tab.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	testkit.Must(tab, err)
	return result
}

// Eval returns the value of a JavaScript expression, or of the promise that it gives.
func Eval[T any](tab *Tab, expression string) T {
	tab.Helper()
	return Run(tab, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Context is for the protocol's own commands.
func (tab *Tab) Context() context.Context { return tab.ctx }

// Do runs JavaScript.
func (tab *Tab) Do(script string) { tab.Helper(); Eval[chromedp.Void](tab, script) }

// Open loads a page.
func (tab *Tab) Open(url string) { tab.Helper(); Run(tab, chromedp.Navigate(url)) }

// Press types keys, as package kb names them.
func (tab *Tab) Press(keys string, modifiers ...chromedp.Modifier) {
	tab.Helper()
	for _, key := range keys {
		// The character goes with the key, as from a keyboard. Sent apart, the page could not prevent it.
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			for _, modifier := range modifiers {
				event.Modifiers |= int64(modifier)
			}
			_, err := chromedp.Call(tab.ctx, input.DispatchKeyEvent, *event)
			testkit.Must(tab, err)
		}
	}
}

// Click clicks the first element that matches, with the mouse.
func (tab *Tab) Click(selector string) {
	tab.Helper()
	Run(tab, chromedp.Click(chromedp.CSS(selector)))
}

// Resize sets the window's size.
func (tab *Tab) Resize(width, height int64) {
	tab.Helper()
	Run(tab, chromedp.EmulateViewport(width, height))
}

// SetDark sets the system's colour scheme.
func (tab *Tab) SetDark(dark bool) {
	tab.Helper()
	scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: "light"}
	if dark {
		scheme.Value = "dark"
	}
	_, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{scheme}})
	testkit.Must(tab, err)
}

func textOf(selector string) string {
	return `(e => e?.checkVisibility() ? e.innerText.replace(/\s+/g, " ") : "")(document.querySelector(` + strconv.Quote(selector) + `))`
}

// Text is what the first element that matches shows, on one line. It is empty if there is none to be seen.
func (tab *Tab) Text(selector string) string {
	tab.Helper()
	return Eval[string](tab, textOf(selector))
}

// Await waits until an element shows all of the phrases. It bears a page that is still being loaded.
func (tab *Tab) Await(selector string, phrases ...string) {
	tab.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, patience)
	defer cancel()
	var last string
	for ; !errors.Is(ctx.Err(), context.DeadlineExceeded) && tab.ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		text, err := chromedp.Run(ctx, chromedp.Evaluate[string](textOf(selector)))
		if err != nil {
			continue
		}
		shown := text != ""
		for _, phrase := range phrases {
			shown = shown && strings.Contains(text, phrase)
		}
		if last = text; shown {
			return
		}
	}
	_, complaints := tab.Journal()
	tab.Screenshot("failure")
	tab.Fatalf("%s never showed %q, but:\n%s\nThe console has %q", selector, phrases, last, complaints)
}

// Screenshot saves the whole page, in light mode as NAME.png and in dark mode as NAME-dark.png.
func (tab *Tab) Screenshot(name string) {
	tab.Helper()
	folder := os.Getenv(ScreenshotsVariable)
	if folder == "" {
		return
	}
	testkit.Must(tab, os.MkdirAll(folder, 0o755))
	for _, suffix := range []string{"-dark", ""} {
		tab.SetDark(suffix != "")
		tab.Do(`new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))`)
		testkit.Must(tab, os.WriteFile(filepath.Join(folder, name+suffix+".png"), Run(tab, chromedp.FullScreenshot(100)), 0o644))
	}
}
