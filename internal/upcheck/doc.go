// Package upcheck finds what would go wrong in an upgrade: settings that a new program rejects,
// and APIs in use that a new API server no longer serves.
//
// It keeps no table of flags, but asks the programs themselves, on this machine and in ways that cannot
// start a server. What it could not find out is a finding too. No value of a flag that looks secret is passed on.
package upcheck
