package config

import (
	"cmp"
	"fmt"
	"time"
)

// Election holds the timings of a candidate's lease. A zero field follows from the one before it.
type Election struct {
	// LeaseDuration is how long the others wait after a leader's last renewal.
	LeaseDuration time.Duration
	// RenewDeadline is how long after that renewal the leader itself gives up.
	RenewDeadline time.Duration
	// RetryPeriod is the time between two renewals.
	RetryPeriod time.Duration
}

// WithDefaults fills in the timings that follow from the LeaseDuration.
func (e Election) WithDefaults() Election {
	e.RenewDeadline = cmp.Or(e.RenewDeadline, e.LeaseDuration)
	e.RetryPeriod = cmp.Or(e.RetryPeriod, e.RenewDeadline/3)
	return e
}

// Check refuses timings under which a leader would outstay its lease, or give it up for no reason.
func (e Election) Check() error {
	switch e = e.WithDefaults(); {
	case e.RenewDeadline > e.LeaseDuration:
		return fmt.Errorf("leader-election.renew-deadline (%s) must be at most the lease (%s, from lease-duration or --session-ttl), "+
			"or a leader would carry on beside its successor", e.RenewDeadline, e.LeaseDuration)
	case e.RetryPeriod > e.RenewDeadline-e.RenewDeadline/5:
		return fmt.Errorf("leader-election.retry-period (%s) must be at most four fifths of the renew deadline (%s), "+
			"or the leader would give up before a renewal is answered", e.RetryPeriod, e.RenewDeadline)
	}
	return nil
}
