package core_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/cmd/forwarder/memcluster"
	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/names"
)

// churn edits the cluster at random, between single steps of a forwarder whose writes and publishes often fail.
func churn(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	flaky := func() error { return map[int]error{0: errors.New("flaky")}[random.IntN(4)] }
	w := newWorld(t)
	w.lead()
	w.BeforeWrite = func(memcluster.Write) error { return flaky() }
	w.onPublish = func(events.Event) error { return flaky() }
	name := func() string { return list("web", "blue", "green")[random.IntN(3)] }
	address := func() string { return list(one, two, three)[random.IntN(3)] }
	moves := []func(){
		func() { w.PutService(loadBalancer(name())) },
		func() { w.PutService(weighted(name(), name())) },
		func() { w.PutService(clusterIP(name())) },
		func() { w.DeleteService(events.KeyOf("shop", name())) },
		func() { w.forceDelete(events.KeyOf("shop", name())) },
		func() { w.PutPod(pod(name(), address(), names.ReadinessGate)) },
		func() { w.terminate(address()) },
		func() { w.DeletePod(podKey(address())) },
		func() { w.PutSlice(w.slice(name(), address(), "!"+address())) },
		func() { w.PutNode(node("a", []corev1.ConditionStatus{"True", "Unknown"}[random.IntN(2)])) },
		func() { w.now = w.now.Add(time.Second) },
		func() { w.driver.Step(t.Context()) },
		func() { w.driver.Step(t.Context()) },
	}
	for range 80 {
		moves[random.IntN(len(moves))]()
	}
	w.BeforeWrite, w.onPublish = nil, nil
	w.advance(31 * time.Minute)
	return w
}

func TestAfterAnyHistoryTheLastEventsMatchAFreshLeadersView(t *testing.T) {
	for seed := range uint64(100) {
		w := churn(t, seed)
		same(t, fmt.Sprint("replay of seed ", seed), w.all, churn(t, seed).all)
		told := map[events.Key]events.InventoryEntry{}
		living := map[events.Key]bool{}
		for _, event := range w.all {
			switch payload := event.Payload.(type) {
			case *events.Service:
				told[payload.Key] = events.InventoryEntry{
					Ref: payload.Ref, Hash: payload.Hash, EndpointsHash: told[payload.Key].EndpointsHash,
				}
				living[payload.Key] = true
			case *events.Deletion:
				told[payload.Key] = events.InventoryEntry{
					Ref: payload.Ref, Hash: payload.Hash, EndpointsHash: told[payload.Key].EndpointsHash,
				}
				delete(living, payload.Key)
			case *events.Endpoints:
				entry := told[payload.Key]
				entry.EndpointsHash = payload.Hash
				told[payload.Key] = entry
			}
		}
		toldNodes := last[*events.Nodes](w).Hash
		w.lead()
		fresh := last[*events.Inventory](w)
		for _, entry := range fresh.Entries {
			got := told[entry.Key]
			if !living[entry.Key] {
				// Nothing withdraws endpoints that a deleted Service no longer needs.
				got.EndpointsHash = ""
			}
			same(t, fmt.Sprint("seed ", seed), entry, got)
			delete(living, entry.Key)
		}
		same(t, fmt.Sprint("unreported deletions of seed ", seed), nil, living)
		same(t, "nodes", fresh.NodesHash, toldNodes)
	}
}

// BenchmarkPodChange should take the same time at each size.
func BenchmarkPodChange(b *testing.B) {
	for _, services := range []int{16, 1588} {
		b.Run(fmt.Sprint(services, " Services"), func(b *testing.B) {
			w := newWorld(b)
			w.lead()
			all := manyAddresses(services * 10)
			for i := range services {
				w.PutService(loadBalancer(fmt.Sprint("web-", i)))
				w.run(fmt.Sprint("web-", i), all[i*10:i*10+10]...)
			}
			for i := 0; b.Loop(); i++ {
				w.sent, w.all = nil, nil
				w.PutSlice(w.slice("web-0", all[:9+i%2]...))
				w.expect(endpoints)
			}
		})
	}
}
