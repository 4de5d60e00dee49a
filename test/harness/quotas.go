package harness

import (
	"cmp"

	"nlbsync.dev/nlbsync/infra/sandbox/awssim"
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
