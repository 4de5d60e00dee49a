package targets

import (
	"nlbsync.dev/nlbsync/shared/config"
)

// Everywhere is the zone of a target that counts in every zone: one outside the VPC, or whose zone is unknown.
const Everywhere = ""

// Quota is AWS's limits on the targets of one NLB, where a target counts once per group.
type Quota struct {
	PerGroup, PerZone, Total int
	// Zones holds lower limits for single zones.
	Zones map[string]int
}

// QuotaOf applies the account's quotas to an NLB. With cross-zone load balancing every target counts in every zone.
func QuotaOf(quotas config.Quotas, crossZone bool) Quota {
	quota := Quota{
		PerGroup: quotas.TargetsPerGroup, PerZone: quotas.TargetsPerZone, Total: quotas.TargetsPerLoadBalancer,
	}
	if crossZone {
		quota.Total = min(quota.Total, quota.PerZone)
	}
	return quota
}

// Room counts targets against a Quota.
type Room struct {
	Quota
	byZone map[string]int
	total  int
}

func NewRoom(quota Quota) *Room { return &Room{Quota: quota, byZone: map[string]int{}} }

// Add counts targets whether or not they fit. A negative count takes them away.
func (r *Room) Add(zone string, count int) {
	r.byZone[zone] += count
	r.total += count
}

// AddAll counts candidates whether or not they fit.
func (r *Room) AddAll(candidates []Candidate) {
	for _, candidate := range candidates {
		r.Add(candidate.Endpoint.Zone, 1)
	}
}

// Take counts one more target if it fits.
func (r *Room) Take(zone string) bool {
	r.Add(zone, 1)
	fits := r.total <= r.Total && !r.overfull(zone)
	if !fits {
		r.Add(zone, -1)
	}
	return fits
}

// Overfull reports whether any limit on the NLB is passed.
func (r *Room) Overfull() bool {
	for zone := range r.byZone {
		if r.overfull(zone) {
			return true
		}
	}
	return r.total > r.Total
}

// In is the number of targets counted in a zone.
func (r *Room) In(zone string) int { return r.byZone[zone] }

func (r *Room) overfull(zone string) bool {
	if limit, lower := r.Zones[zone]; lower && r.byZone[zone] > limit {
		return true
	}
	local := r.byZone[zone]
	if zone == Everywhere {
		local = 0
		for other, count := range r.byZone {
			if other != Everywhere {
				local = max(local, count)
			}
		}
	}
	return local+r.byZone[Everywhere] > r.PerZone
}
