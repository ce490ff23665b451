// Package mtest tests Slipway as its operators use it, on lab hosts with real sshd, systemd, etcd and
// Kubernetes. The scenarios need root and the build tag mtest, and each boots a lab of its own.
//
// They wait on conditions, with deadlines that only a fault can reach. How long something took is
// logged as a figure, and never judged.
package mtest
