package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/slipway-k8s/slipway/internal/serving"
)

// serveDashboard STATE_DIR ADDRESS serves as a daemon does, with a dashboard that says which state folder is its own.
func serveDashboard(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 2)
	web, err := serving.Listen(serving.Options{
		StateDir: ts.MkAbs(args[0]), Address: args[1], Open: http.NotFoundHandler(), Log: slog.New(slog.DiscardHandler),
		Dashboard:   http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "the dashboard of", args[0]) }),
		NameRequest: func(*http.Request) string { return "" },
	})
	ts.Check(err)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { web.Serve(ctx) })
	ts.Defer(func() {
		stop()
		running.Wait()
	})
}

// browse FILE opens the link in a file as a new browser would, and prints the status and the page.
func browse(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(ts.MkAbs(args[0])); err == nil {
			break // ckecli does not wait long for the browser that writes it.
		}
	}
	jar, err := cookiejar.New(nil)
	ts.Check(err)
	browser := &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := browser.Get(regexp.MustCompile(`http://\S+`).FindString(ts.ReadFile(args[0])))
	ts.Check(err)
	defer func() { _ = reply.Body.Close() }()
	page, err := io.ReadAll(reply.Body)
	ts.Check(err)
	_, err = fmt.Fprintf(ts.Stdout(), "%d %s", reply.StatusCode, page)
	ts.Check(err)
}
