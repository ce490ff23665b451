package slipway

import corev1 "k8s.io/api/core/v1"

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
	// ImagePullPolicy says when a node pulls this image. Unset, it is the cluster's.
	ImagePullPolicy corev1.PullPolicy `json:"image_pull_policy,omitempty"`
}
