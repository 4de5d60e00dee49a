package bus_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/sandbox/msgsim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/aws/bus"
)

func TestRequestsFitEveryRegion(t *testing.T) {
	const small = 256_000
	for name, c := range map[string]struct {
		limit    int
		sizes    []int
		requests int
		refused  []int
	}{
		"ten entries share a request":         {small, slices.Repeat([]int{25_000}, 11), 2, nil},
		"large entries are spread":            {small, slices.Repeat([]int{100_000}, 5), 3, nil},
		"an entry past the limit fails alone": {small, []int{100, 400_000, 100}, 3, []int{1}},
		"most regions take that entry too":    {0, []int{100, 400_000, 100}, 3, nil},
	} {
		t.Run(name, func(t *testing.T) {
			sim, requests := msgsim.New(msgsim.Options{MaxRequestBytes: c.limit}), 0
			count := func(_ context.Context, _ simcall.Call, perform func() error) error {
				requests++
				return perform()
			}
			var envelopes []events.Envelope
			for _, size := range c.sizes {
				envelopes = append(envelopes, events.Envelope{
					Source: events.ForwarderSource(strings.Repeat("c", 100)), DetailType: events.TypeEndpointsChanged,
					Detail: []byte(`{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}`),
				})
			}
			publisher := bus.Publisher{API: sim.EventBridge("test", count), Name: sim.Deploy("test").Bus}
			for i, err := range publisher.Publish(t.Context(), envelopes) {
				if (err != nil) != slices.Contains(c.refused, i) {
					t.Errorf("entry %d: %v", i, err)
				}
			}
			if requests != c.requests {
				t.Errorf("made %d requests, want %d", requests, c.requests)
			}
		})
	}
}
