package runner

import (
	"context"
	"slices"
	"time"
)

// knownFor is how long a warm Lambda instance trusts its cached resource IDs.
const knownFor = time.Minute

// knownIDs are the resources that the records named when this instance last read them all.
type knownIDs struct {
	ids   map[string]bool
	until time.Time
}

// RecordsIfNamed reads all records, unless a recent read showed that they name none of the IDs, either as a
// resource or as a group with our rules. So it may miss a resource that is less than a minute old.
func (e *Env) RecordsIfNamed(ctx context.Context, ids []string) ([]*RecordItem, error) {
	now := e.Now()
	if now.Before(e.known.until) && !slices.ContainsFunc(ids, func(id string) bool { return e.known.ids[id] }) {
		return nil, nil
	}
	items, err := e.Table.Records(ctx)
	if err != nil {
		return nil, err
	}
	e.known = knownIDs{ids: map[string]bool{}, until: now.Add(knownFor)}
	for _, item := range items {
		for _, id := range slices.Concat(item.Value.Resources.IDs(), item.Value.Rules.Granted.Groups()) {
			e.known.ids[id] = true
		}
	}
	return items, nil
}
