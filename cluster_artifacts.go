package slipway

// Artifacts says where programs come from, and how they reach nodes.
// With neither Mirror nor Directory, the controller uses the official downloads.
type Artifacts struct {
	Mirror string `json:"mirror,omitempty"`
	// CA holds PEM certificates to trust for the mirror, beside the host's own.
	CA string `json:"ca,omitempty"`
	// Credential names the mirror's login, which `ckecli credential set` has stored.
	Credential string `json:"credential,omitempty"`
	Directory  string `json:"directory,omitempty"`
	// Delivery is DeliveryPush if empty.
	Delivery Delivery `json:"delivery,omitempty"`
	// PushLimitMbps caps, in megabits a second, the programs that the controller sends to all nodes together. Zero means no cap.
	PushLimitMbps int `json:"push_limit_mbps,omitempty"`
}

// Delivery is a way for programs to reach nodes.
type Delivery string

// The ways.
const (
	// DeliveryPush has the controller send programs over SSH.
	DeliveryPush Delivery = "push"
	// DeliveryPull has nodes download programs from the mirror. Where that fails, the controller sends them.
	DeliveryPull Delivery = "pull"
)
