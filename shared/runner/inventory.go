package runner

import (
	"context"
	"slices"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/record"
)

// isGoneSince reports whether a complete inventory, newer than the event, lacks its Service.
// It stands in for the tombstone that a lost table or a lost deletion has not left.
func (s Stack) isGoneSince(ctx context.Context, event events.Event, key events.Key) (bool, error) {
	census, err := s.Table.Census(ctx)
	if err != nil || census.Value.ClusterUID != event.ClusterUID || !census.Value.Version.After(event.Version) {
		return false, err
	}
	inventory, err := s.WholeInventory(ctx)
	if inventory == nil {
		return false, err
	}
	return !slices.ContainsFunc(inventory.Data.Entries, func(entry events.InventoryEntry) bool { return entry.Key == key }), nil
}

// WholeInventory joins the parts of the newest inventory. It returns nil unless all are at hand.
func (s Stack) WholeInventory(ctx context.Context) (*record.Input[events.Inventory], error) {
	var whole *record.Input[events.Inventory]
	for number := 1; whole == nil || number <= whole.Data.Parts; number++ {
		item, err := s.Table.InventoryPart(ctx, number)
		if err != nil {
			return nil, err
		}
		switch part := item.Value.From(s.Binding.UID); {
		case part == nil || whole != nil && item.Value.Version != whole.Version:
			return nil, nil
		case whole == nil:
			whole = item.Value
		default:
			whole.Data.Entries = append(whole.Data.Entries, part.Entries...)
		}
	}
	return whole, nil
}
