package targets

import "slices"

// Reissue adds to a change the targets whose QUIC server ID is not their pod's, which AWS cannot alter in place.
// Such a target is deregistered and at once registered again. If it has the old ID even so, as AWS may give it
// while it drains, it is registered only after it has left. The result is the next call's tried.
//
// The map ids holds what AWS shows. That may be out of date for a target for which recent is true.
func (c *Change) Reissue(roster Roster, registered Registered, ids map[Target]string, recent func(Target) bool,
	tried []string) (pending []string) {
	for _, candidate := range roster.Wanted {
		target, wantedID := candidate.Target, candidate.Endpoint.QUICServerID
		if id := ids[target]; id == "" || wantedID == "" || id == wantedID {
			continue
		}
		key := target.String() + " " + wantedID
		again := slices.Contains(tried, key)
		switch {
		case !registered.Has(target):
			if again {
				c.Register = slices.DeleteFunc(c.Register, func(other Candidate) bool { return other.Target == target })
			}
		case recent(target):
			if !again {
				key = target.String() // it needs another look, and has not had its try
			}
		default:
			if c.Deregister = append(c.Deregister, target); !again {
				c.Register = append(c.Register, candidate)
			}
		}
		pending = append(pending, key)
	}
	return pending
}
