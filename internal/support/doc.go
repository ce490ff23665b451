// Package support gathers what someone needs to diagnose a cluster: one service's journal, or a bundle of all.
//
// It changes nothing on a node, needs neither the agent nor Kubernetes there, and puts no text of the user's
// into a shell's syntax. A bundle is collected by an allow-list that names no key, Secret or kubeconfig, and
// all of it passes a redact.Scrubber. What cannot be collected is listed, and stops nothing else.
package support
