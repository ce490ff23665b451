package agent

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/internal/version"
)

func TestACallerOfAnotherVersionChangesNothing(t *testing.T) {
	n, current, _ := installed(t)
	before := n.stamps()
	link, err := agentwire.ControllerLink(n.startAgent())
	testkit.Must(t, err)
	ask := func(request agentwire.Request) (agentwire.Answer, error) {
		stream, err := link.Open()
		testkit.Must(t, err)
		if err := agentwire.Write(stream, request); err != nil {
			return agentwire.Answer{}, err
		}
		return agentwire.Read[agentwire.Answer](stream)
	}

	answer, err := ask(agentwire.Request{Call: agentwire.Hello, Version: "77.0.0", Timeout: time.Minute, Caller: leader(99)})
	testkit.Must(t, err)
	if answer.Error == nil || !errors.Is(answer.Error, agentwire.ErrOtherVersion) {
		t.Fatalf("the hello gave %v", answer.Error)
	}
	testkit.WantError(t, answer.Error, "77.0.0", version.Version)
	if _, err := ask(agentwire.Request{Call: agentwire.Reset, Timeout: time.Minute}); err == nil {
		t.Error("a call after the refusal was answered")
	}
	if diff := cmp.Diff(before, n.stamps()); diff != "" {
		t.Errorf("the node changed:\n%s", diff)
	}
	// The refused caller's later token has not fenced the leader off.
	testkit.Must(t, current.Claim(t.Context(), ""))
}
