package awssim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// rank gives key its place in the order that salt stands for.
func rank(salt uint64, key string) uint64 {
	h := salt
	for i := range len(key) {
		h = (h ^ uint64(key[i])) * 0x100000001b3
	}
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

type ranked[T any] struct {
	rank uint64
	item T
}

// rankFrom orders the items whose rank is at least from. The order of items does not matter.
func rankFrom[T any](items []T, key func(T) string, salt, from uint64) []ranked[T] {
	order := make([]ranked[T], 0, len(items))
	for _, item := range items {
		if r := rank(salt, key(item)); r >= from {
			order = append(order, ranked[T]{r, item})
		}
	}
	slices.SortFunc(order, func(a, b ranked[T]) int { return cmp.Compare(a.rank, b.rank) })
	return order
}

func unranked[T any](r ranked[T]) T { return r.item }

func shuffled[T any](s *Sim, items []T, key func(T) string) []T {
	return each(rankFrom(items, key, s.shuffles.Uint64(), 0), unranked)
}

// paginate returns one page of a freshly shuffled listing. The token holds the
// shuffle and the position, so a listing misses nothing that exists throughout it.
func paginate[T any](s *Sim, items []T, key func(T) string, size int, token string) (page []T, next *string, ok bool) {
	var salt, from uint64
	if token == "" {
		salt = s.shuffles.Uint64()
	} else if _, err := fmt.Sscanf(token, "%16x-%16x", &salt, &from); err != nil {
		return nil, nil, false
	}
	order := rankFrom(items, key, salt, from)
	if size = min(size, cmp.Or(max(s.opts.PageLimit, 0), math.MaxInt)); len(order) > size {
		next = new(fmt.Sprintf("%016x-%016x", salt, order[size].rank))
		order = order[:size]
	}
	return each(order, unranked), next, true
}

func elbPage[T any](s *Sim, items []T, key func(T) string, pageSize *int32, marker *string) ([]T, *string, error) {
	size := valOr(pageSize, 400)
	if err := inRange("PageSize", size, 1, 400); err != nil {
		return nil, nil, err
	}
	page, next, ok := paginate(s, items, key, int(size), val(marker))
	if !ok {
		return nil, nil, invalid("Marker %q is not valid", *marker)
	}
	return page, next, nil
}
