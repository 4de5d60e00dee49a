package balancer

import (
	"cmp"
	"maps"

	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/spec"
)

// adoptedAsPublic also holds for the public successors of such an NLB.
func (b *Balancer) adoptedAsPublic() bool {
	return b != nil && b.Scheme == spec.InternetFacing && b.Tags[names.TagAdoption] != ""
}

// chooseScheme reads an unstated scheme as internal, except on an NLB that was adopted as public.
// It returns "" if the Service must say which it means.
func (p *planner) chooseScheme(serving *Balancer) string {
	adopted := find(p.state.Balancers, (*Balancer).adoptedAsPublic)
	switch {
	case p.Spec.Scheme != "" || adopted == nil:
		return cmp.Or(p.Spec.Scheme, spec.Internal)
	case serving.adoptedAsPublic():
		p.warn("SchemeKept", "The Service states no scheme, and its load balancer was adopted as internet-facing, "+
			"so it stays public. State that in the annotation %sscheme.", annotation)
		return spec.InternetFacing
	}
	// A rollback looks the same as dropping a default. One guess would expose, and the other lose a DNS name.
	p.stall("SchemeUnclear", "The Service states no scheme, and has an internal load balancer as well as %s, which "+
		"was adopted as public. Both stay. Set the annotation %sscheme to internet-facing to go back to that one, "+
		"or to internal to have it deleted.", adopted.Name, annotation)
	return ""
}

// replacementAdvice says how to get past a conflict for which the Service gives no consent.
func (p *planner) replacementAdvice(live *Balancer, obstacle Conflict) string {
	const consent = `set the annotation nlbsync.dev/allow-replacement: "true" to build a new one beside `
	if obstacle.Property == FixedScheme && p.Spec.Scheme == "" {
		return "a new load balancer has a new DNS name. The Service states no scheme, which means internal, but " +
			"its load balancer is still public. Set " + annotation + "scheme: internet-facing to keep it so, or " +
			consent + live.Name
	}
	return "a new load balancer has a new DNS name. Undo that edit, or " + consent + live.Name
}

// goBack makes an earlier NLB the target if the spec fits it. That undoes a replacement, so it needs no consent.
// It reports false for known while it needs a read, and when the spec cannot be served.
func (p *planner) goBack(want *chosenBalancer, serving *Balancer) (found, known bool) {
	for _, other := range p.state.Balancers {
		if other.Exists && !other.CreatedAt.IsZero() && other.CreatedAt.Before(serving.CreatedAt) {
			if obstacle, placed := p.fits(want, other); !placed || !obstacle.Exists() {
				return placed, placed
			}
		}
	}
	return false, true
}

// closeRetained shuts a retained public NLB before an internal one replaces it, and reports whether it is shut.
// Its groups fill again once the spec is accepted, which would put the new Service's pods on the internet.
func (p *planner) closeRetained(want *chosenBalancer) (shut bool) {
	shut = true
	for _, b := range p.state.Balancers {
		// An adoption under way has that tag too, on an NLB that serves.
		retained := b.Tags[names.TagDeletion] == names.StateRetained && b.Tags[names.TagAdoption] != names.AdoptionUnfinished
		if !retained || !p.Record.Resources.Retained || b.Scheme != spec.InternetFacing || want.scheme != spec.Internal {
			continue
		}
		for _, listener := range b.Listeners {
			if !listener.Foreign {
				p.write(DeleteListener{Balancer: b, Listener: listener})
				shut = false
			}
		}
	}
	return shut
}

// balancerTags hands on to a new NLB what its predecessor has from an adoption.
func (p *planner) balancerTags(want *chosenBalancer) map[string]string {
	tags := p.creationTags("", p.balancerSettings(want))
	kept, known := p.state.Kept()
	if !known {
		kept = p.Spec.Kept
	}
	maps.Copy(tags, names.KeptTags(kept, nil))
	if want.scheme == spec.InternetFacing && p.state.Balancer(p.state.Serving).adoptedAsPublic() {
		tags[names.TagAdoption] = names.AdoptionInherited
	}
	return tags
}
