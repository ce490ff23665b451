package bootstrap

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// between holds from one time after its making until another, and again from a third.
func between(from, until, again time.Duration) condition {
	start := time.Now()
	return condition{"it is time", func(context.Context) error {
		if now := time.Since(start); now < from || now >= until && now < again {
			return errors.New("too early")
		}
		return nil
	}}
}

func TestClockStopsOnlyWhenAllHoldTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		at, err := awaitAll(t.Context(), newTimeline(), []condition{between(time.Second, 2*time.Second, 7*time.Second), between(3*time.Second, 0, 0)})
		if took := at.Sub(start); err != nil || took != 7*time.Second {
			t.Errorf("stopped after %s, with error %v", took, err)
		}
	})
}

func TestConditionThatNeverHoldsIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := awaitAll(ctx, newTimeline(), []condition{between(0, 0, 0), between(time.Hour, 0, 0)})
		if err == nil || !strings.Contains(err.Error(), "it is time") || !strings.Contains(err.Error(), "too early") {
			t.Errorf("got %v", err)
		}
	})
}

func TestOnlyOneEtcdOfThreeVotersPasses(t *testing.T) {
	const (
		peer     = "etcd_network_active_peers{Local=\"a\",Remote=\"b\"} 1\n"
		alone    = "etcd_server_has_leader 1\netcd_server_is_learner 0\n"
		follower = alone + peer + peer
		leader   = follower + "etcd_server_is_leader 1\n"
	)
	for want, metrics := range map[string][]string{
		"":          {follower, leader, follower},
		"1 peers":   {leader, follower, alone + peer},
		"learner":   {leader, follower, strings.Replace(follower, "learner 0", "learner 1", 1)},
		"2 leaders": {leader, leader, follower},
	} {
		if err := checkMembers(metrics); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
