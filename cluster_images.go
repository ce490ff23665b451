package slipway

// ImagePullPolicy says when a node pulls an image: Always, Never or IfNotPresent.
// The empty value means Always for the tag latest or no tag, and otherwise IfNotPresent.
type ImagePullPolicy string

const (
	// PullAlways asks the registry even if the node has the image.
	PullAlways ImagePullPolicy = "Always"
	// PullNever takes only an image that was put on the node beforehand.
	PullNever ImagePullPolicy = "Never"
	// PullIfNotPresent pulls an image that the node lacks.
	PullIfNotPresent ImagePullPolicy = "IfNotPresent"
)

// Images has the settings of each image that Slipway runs. They take the place of the cluster's.
type Images struct {
	// Pause holds the sandbox of each pod.
	Pause ImageSource `json:"pause,omitzero"`
	// CoreDNS serves cluster DNS.
	CoreDNS ImageSource `json:"coredns,omitzero"`
}

// ImageSource says where one image comes from.
type ImageSource struct {
	// ImagePullSpec is a whole reference with its registry's host, such as registry.example.com/pause:3.10.
	ImagePullSpec string `json:"image_pull_spec,omitempty"`
	// ImagePullPolicy says when a node pulls this image.
	ImagePullPolicy ImagePullPolicy `json:"image_pull_policy,omitempty"`
}
