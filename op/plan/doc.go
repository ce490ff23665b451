// Package plan holds what deciding and doing share: the Input of a decision, the Plan that comes out,
// the World that its steps touch, and the Scheduler that lets operations run side by side.
//
// Any step may be cut off, and its operation run again from the start. Two operations whose claims
// clash never overlap. Nothing here does I/O or reads a clock.
package plan
