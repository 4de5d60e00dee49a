package harness

import (
	"cmp"
	"slices"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

// SetQuotas changes the account's quotas and tells the stack, here and in Fresh. Zero is AWS's default.
func (w *World) SetQuotas(quotas awssim.Quotas) {
	w.options.AWS.Quotas = quotas
	w.AWS.SetQuotas(quotas)
	defaults, stack := awssim.DefaultQuotas(), &w.Config.Quotas
	stack.TargetsPerGroup = cmp.Or(quotas.TargetsPerGroup, defaults.TargetsPerGroup)
	stack.TargetsPerZone = cmp.Or(quotas.TargetsPerZone, defaults.TargetsPerZone)
	stack.RulesPerSecurityGroup = quotas.RulesPerSecurityGroup
}

// passesTargetQuota reports whether a port's load balancer would have too many targets, with those groups as well.
func (w *World) passesTargetQuota(all []awssim.TargetGroup, further []string, port workingPort) bool {
	const crossZone = "load_balancing.cross_zone.enabled"
	arn := w.arns[w.Hostname(port.service)]
	spansZones := slices.ContainsFunc(w.Owned(port.service).LoadBalancers, func(b awssim.LoadBalancer) bool {
		return b.ARN == arn && b.Attributes[crossZone] == "true"
	})
	inZone, total := map[string]int{}, 0
	for _, group := range all {
		if group.LoadBalancerARN != arn && !slices.Contains(further, group.ARN) {
			continue
		}
		spansZones = spansZones || group.Attributes[crossZone] == "true"
		for _, target := range group.Targets {
			if target.State != "draining" || w.options.AWS.Unsure.DrainingCounts {
				inZone[target.Zone]++
				total++
			}
		}
	}
	busiest := inZone["all"]
	for zone, count := range inZone {
		if zone != "all" {
			busiest = max(busiest, count+inZone["all"])
		}
	}
	if spansZones {
		busiest = total
	}
	quotas, defaults := w.options.AWS.Quotas, awssim.DefaultQuotas()
	return busiest > cmp.Or(quotas.TargetsPerZone, defaults.TargetsPerZone) ||
		total > cmp.Or(quotas.TargetsPerLoadBalancer, defaults.TargetsPerLoadBalancer)
}
