// Package defaults holds what a key of cluster.yml means when it is left out. The code that acts on a key
// and the schema that describes it both read the value here, so they cannot differ. Stored clusters rely on
// these values, so a release does not change them.
package defaults

// The pod network, files, logins, certificates and backups.
const (
	NodePrefixLength        = 24
	NodePrefixLengthIPv6    = 64
	ExtraFileMode           = 0o600
	UsernameClaim           = "sub"
	CertificateLifetimeDays = 730
	BackupSchedule          = "@daily"
	BackupsKept             = 7
)

// The reboot and repair queues.
const (
	ConcurrentReboots      = 1
	ConcurrentRepairs      = 1
	EvictionSeconds        = 600
	RebootCommandSeconds   = 1800
	RepairCommandSeconds   = 30
	AutoRepairAfterSeconds = 300
)
