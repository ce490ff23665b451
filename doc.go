// Package slipway holds the data that Slipway stores and reports: the wanted
// [Cluster], its [Constraints], the observed status and the records of operations.
//
// It is plain data and validation, and does no I/O. A Cluster that uses only
// CKE's keys marshals to the very JSON that CKE stores; Slipway's own keys are
// left out when unset.
package slipway
