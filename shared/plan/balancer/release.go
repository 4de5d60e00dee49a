package balancer

import (
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/record"
)

// release deletes or retains a deleted Service's resources. The NLB goes first and
// in one call, so that while AWS refuses to delete it, its listeners keep serving.
func (p *planner) release() {
	for _, lost := range p.state.Disowned {
		p.warn("OwnershipLost", "The %s %s no longer has this Service's tags, so it is left in place.", lost.Kind, lost.Name)
	}
	if p.Retained = p.retains(); p.Retained || len(p.Reads) > 0 || p.Blocker != nil {
		return
	}
	remains := false
	for _, b := range p.state.Balancers {
		if b.Exists {
			p.write(DeleteBalancer{b})
		}
		remains = b.Exists || p.mayAppear(record.KindBalancer, b.Named, b.Observed) || remains
	}
	if remains {
		return
	}
	for _, group := range p.state.Groups {
		if !p.mayAppear(record.KindGroup, group.Named, group.Observed) && group.Exists {
			p.write(DeleteGroup{group})
		}
	}
	for _, group := range p.state.SecurityGroups {
		if !p.mayAppear(record.KindSecurityGroup, group.Named, group.Observed) && group.Exists {
			p.write(DeleteSecurityGroup{group})
		}
	}
}

func (p *planner) retains() bool {
	for _, b := range p.state.Balancers {
		if !b.Exists {
			continue
		}
		// An orphan's Service is gone, so the tag may be the only record of its deletion policy.
		policy := b.Tags[names.TagDeletion]
		if p.Controls.Retain || p.Record.Resources.Retained || policy == names.StateRetained ||
			policy == names.PolicyRetain && p.Record.Evidence.Orphaned {
			return true
		}
		if protected, _ := p.isProtected(b); protected {
			return true
		}
	}
	return false
}

func (p *planner) mayAppear(kind record.Kind, named record.Named, seen Observed) bool {
	if !p.inDoubt(named, seen) || p.SkipWaits {
		return false
	}
	p.wait(names.ReasonDeleting, "The %s %s was created moments ago, so its absence is being confirmed.",
		kind, named.Name)
	return true
}
