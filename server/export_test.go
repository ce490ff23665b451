package server

import "github.com/slipway-k8s/slipway/internal/store"

// What the loop tells a Monitor, for tests that run no loop.
var (
	Decided        = (*Monitor).decided
	ExpectAt       = (*Monitor).expectAt
	OperationBegan = (*Monitor).operationBegan
)

// Follow gives a Monitor the leader's mirror.
func Follow(m *Monitor, mirror *store.Mirror) { m.mirror.Store(mirror) }
