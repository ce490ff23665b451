package serving

import (
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/dashboard/browsertest"
)

func TestLoggingInWithABrowser(t *testing.T) {
	tab := browsertest.Start(t, nil).NewTab(t)
	s := start(t, config.Serving{})
	page := "http://" + s.Address().String() + "/dashboard/"
	enter := func(token string) {
		tab.Click("#token")
		tab.Press(token + "\r")
	}
	tab.Open(page)
	tab.Await("main", "ckecli dashboard")
	enter("bob-token")
	tab.Await("[role=alert]", "bob may not")
	tab.Screenshot("login")
	enter("ann-token")
	tab.Await("body", shown)

	tab.Open(page + "login")
	tab.Click("[action$=logout] button")
	tab.Await("main:not(:has([action$=logout]))", "Log in")
	tab.Open(s.link(time.Hour))
	tab.Await("body", shown)
	if _, complaints := tab.Journal(); strings.Contains(strings.Join(complaints, "\n"), "Content Security Policy") {
		t.Errorf("the console has %q", complaints)
	}
}
