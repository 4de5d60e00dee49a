package record

import "nlbsync.dev/nlbsync/shared/names"

// LostItsPast reports whether the Service shows an NLB of ours, and the record has accepted no spec for it, as after
// a restore from an older backup. The NLB may then be serving through node rules that the record does not claim.
func (r *Record) LostItsPast() bool {
	return r.Service != nil && r.Resources.Selection == nil &&
		names.Owner{Service: r.Key}.NamedHostname(r.Service.Hostname)
}
