package slipway

// FindingKind says what an UpgradeFinding is about.
type FindingKind string

// The kinds of an UpgradeFinding. Only FindingRejected holds an upgrade back.
const (
	// FindingRejected is a flag or a feature gate with which a version on the way would not start.
	FindingRejected FindingKind = "rejected"
	// FindingRemovedAPI is an API in use that a version on the way no longer serves.
	FindingRemovedAPI FindingKind = "removed-api"
	// FindingUnchecked is something that could not be found out.
	FindingUnchecked FindingKind = "unchecked"
)

// UpgradeFinding is something to know before an upgrade begins.
type UpgradeFinding struct {
	Kind FindingKind `json:"kind"`
	// Component and Version name the first program on the way that it concerns.
	Component string `json:"component"`
	Version   string `json:"version,omitempty"`
	// Subject is the flag, the feature gate or the API.
	Subject string `json:"subject,omitempty"`
	// Message is a whole sentence, with the remedy.
	Message string `json:"message"`
}
