package targets

import "slices"

// Reissue adds to a change the targets whose QUIC server ID is not their pod's, which AWS cannot alter in place.
// Such a target is deregistered and at once registered again. If it still has the old ID, which AWS may keep while the
// target drains, it is registered only after draining ends. Pass the result as tried in the next call.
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
				key = target.String() // stays pending, but does not count as tried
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
