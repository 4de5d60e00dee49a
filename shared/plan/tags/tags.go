// Package tags plans tag changes on one resource. It is pure.
package tags

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/record"
)

// Step is one call: it sets tags or removes them.
type Step struct {
	Set    map[string]string
	Remove []string
}

// String describes the step without the marker tags, which list the user tags that are ours. It is empty for a step
// that changes only those.
func (s Step) String() string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(s.Set)) {
		if !strings.HasPrefix(key, names.TagUserKeys) {
			parts = append(parts, fmt.Sprintf("set tag %q to %q", key, s.Set[key]))
		}
	}
	for _, key := range s.Remove {
		if !strings.HasPrefix(key, names.TagUserKeys) {
			parts = append(parts, fmt.Sprintf("remove tag %q", key))
		}
	}
	return strings.Join(parts, ", ")
}

// Initial is the tags to create a resource with.
func Initial(owner names.Owner, want record.Tagging) map[string]string {
	tags := owner.Tags()
	maps.Copy(tags, want.User)
	maps.Copy(tags, names.MarkerOf(want.User).Tags(names.TagUserKeys))
	if want.Deletion != "" {
		tags[names.TagDeletion] = want.Deletion
	}
	return tags
}

// Plan returns the calls that bring an owned resource's tags in line. The marker
// grows in the call that adds a tag and shrinks only after the tag is removed, so
// no crash makes us forget a tag of ours. Unmarked tags are someone else's.
func Plan(owner names.Owner, want record.Tagging, have map[string]string) []Step {
	set, stale := changes(owner, want, have)
	marker := names.ReadMarker(names.TagUserKeys, have)
	if want.User != nil {
		marker = names.MarkerOf(want.User)
	}
	markerSet, markerRemove := marker.Update(names.TagUserKeys, have)
	maps.Copy(set, markerSet)
	// Removing first also makes room near AWS's limit.
	var steps []Step
	if len(set) == 0 {
		stale, markerRemove = append(stale, markerRemove...), nil
	}
	if len(stale) > 0 {
		steps = append(steps, Step{Remove: stale})
	}
	if len(set) > 0 {
		steps = append(steps, Step{Set: set})
	}
	if len(markerRemove) > 0 {
		steps = append(steps, Step{Remove: markerRemove})
	}
	return steps
}

func changes(owner names.Owner, want record.Tagging, have map[string]string) (set map[string]string, stale []string) {
	set = map[string]string{names.TagClusterUID: owner.ClusterUID}
	maps.Copy(set, want.User)
	if want.Deletion != "" {
		set[names.TagDeletion] = want.Deletion
	}
	marker := names.ReadMarker(names.TagUserKeys, have)
	for _, key := range slices.Sorted(maps.Keys(have)) {
		value, wanted := set[key]
		switch {
		case wanted && value == have[key]:
			delete(set, key)
		case wanted:
		case key == names.TagDeletion || want.User != nil && marker.Has(key) && !strings.HasPrefix(key, names.TagPrefix):
			stale = append(stale, key)
		}
	}
	return set, stale
}
