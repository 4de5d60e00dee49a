package scale

import (
	"time"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

// Ports is how many ports, and so listeners and target groups, each Service has.
const Ports = 2

// demand is the writes that any controller must make, by ELBv2 bucket. It follows
// from the API alone, so no floor depends on the calls that nlbsync makes.
type demand struct{ creates, changes, registrations int }

// floor is how long the slowest bucket takes to grant the demand, starting full.
func (d demand) floor() time.Duration {
	buckets := awssim.DefaultBuckets()
	return max(
		grantTime(buckets.ELBResourceIntensive, d.creates),
		grantTime(buckets.ELBMutating, d.changes),
		grantTime(buckets.ELBRegistration, d.registrations),
		grantTime(buckets.ELBAll, d.creates+d.changes+d.registrations),
	)
}

func grantTime(bucket awssim.Bucket, calls int) time.Duration {
	return time.Duration(max(float64(calls)-bucket.Size, 0) / bucket.Refill * float64(time.Second))
}

// createFloor needs an NLB, and for each port a group, a listener and a registration. The last NLB must then provision.
func createFloor(services int) time.Duration {
	return demand{creates: services, changes: 2 * Ports * services, registrations: Ports * services}.floor() +
		awssim.RealisticDelays().Provisioning
}

// retagFloor needs one call for the NLB and for each listener and group.
func retagFloor(services int) time.Duration {
	return demand{changes: (1 + 2*Ports) * services}.floor()
}

// growFloor needs one registration for each group.
func growFloor(services int) time.Duration { return demand{registrations: Ports * services}.floor() }

// rollFloor counts from the last departure. Every group must lose that node, and gain the one that joined shortly
// before.
func rollFloor(services int) time.Duration {
	groups := Ports * services
	return max(demand{registrations: groups}.floor(), demand{registrations: 2 * groups}.floor()-overlap)
}
