package convert

// The leader's Lease, by which the CLI finds the stack from the cluster.
const (
	LeaseName       = "nlbsync-forwarder"
	LeaseLabel      = "app.kubernetes.io/name"
	LeaseLabelValue = "nlbsync"
)

// Annotations that each leader writes on the Lease.
const (
	LeaseTerm    = "nlbsync.dev/term"
	LeaseCluster = "nlbsync.dev/cluster"
	LeaseRegion  = "nlbsync.dev/region"
	// LeaseTakeOver is "true" or "false".
	LeaseTakeOver = "nlbsync.dev/take-over"
)
