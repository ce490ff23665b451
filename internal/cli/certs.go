package cli

import (
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
)

// certificateOutlook says when the cluster next needs a controller.
func certificateOutlook(status *slipway.ClusterStatus, now time.Time) string {
	due, end := status.CertificatesDue, moment(status.CertificatesExpire, now)
	switch {
	case status.CertificatesExpire.Before(now):
		return fmt.Sprintf("A controller is needed now: the first certificate expired %s.", end)
	case due.IsZero():
		return fmt.Sprintf("The first certificate expires with its CA %s.", end)
	case due.Before(now):
		return fmt.Sprintf("A controller is needed now, to renew certificates; the first expires %s.", end)
	}
	return fmt.Sprintf("A controller is next needed %s, to renew certificates; the first expires %s.", moment(due, now), end)
}

// moment completes a sentence with a time, as exactly as its distance calls for.
func moment(at, now time.Time) string {
	if at.Sub(now).Abs() < 48*time.Hour {
		return fmt.Sprintf("at %s UTC (%s)", at.UTC().Format(time.DateTime), distance(at, now))
	}
	return fmt.Sprintf("on %s (%s)", at.UTC().Format(time.DateOnly), distance(at, now))
}

func distance(at, now time.Time) string {
	var span string
	switch d := at.Sub(now).Abs(); {
	case d < 2*time.Minute:
		span = count(int(d.Seconds()), "second")
	case d < 2*time.Hour:
		span = count(int(d.Minutes()), "minute")
	case d < 48*time.Hour:
		span = count(int(d.Hours()), "hour")
	default:
		span = count(int(d.Hours()/24), "day")
	}
	if at.Before(now) {
		return span + " ago"
	}
	return "in " + span
}
