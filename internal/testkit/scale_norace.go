//go:build !race

package testkit

const scaleDivisor = 1
