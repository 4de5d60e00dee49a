package awssim

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// val is *p, or the zero value for nil.
func val[T any](p *T) T {
	var zero T
	return valOr(p, zero)
}

func valOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

// optional is a pointer to a copy of v, or nil for the zero value.
func optional[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// each maps items. Its result is never nil, because AWS lists nothing as an empty list.
func each[T, V any](items []T, f func(T) V) []V {
	out := make([]V, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

func idOf[T resource](r T) string { return r.base().id }

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K {
	keys := slices.AppendSeq(make([]K, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}

func sortedValues[K cmp.Ordered, V any](m map[K]V) []V {
	return each(sortedKeys(m), func(k K) V { return m[k] })
}

func sortedIDs[T resource](items []T) []string {
	ids := each(items, idOf)
	slices.Sort(ids)
	return ids
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(items, func(other T) bool { return other == item })
}

func oneOf[T comparable](v T, choices ...T) bool { return slices.Contains(choices, v) }

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func itself[T any](v T) T { return v }
