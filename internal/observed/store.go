package observed

import "github.com/slipway-k8s/slipway/internal/storefile"

// Store is what the control planes' copies of the store are judged by.
type Store struct {
	Epoch int64
	Mark  storefile.Mark
	// Leaderless means that no controller runs, which alone makes copies.
	Leaderless bool
}
