// Package version holds the one version that all of Slipway's programs report.
package version

// Version is Slipway's own version, not that of Kubernetes. A release sets it with the linker's -X flag.
var Version = "0.1.0"
