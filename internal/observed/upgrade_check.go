package observed

import "github.com/slipway-k8s/slipway"

// UpgradeCheck is what is known to stand in the way of the versions that are still to come.
type UpgradeCheck struct {
	// Pending says what the check is at, until Findings is complete.
	Pending  string
	Findings []slipway.UpgradeFinding
}
