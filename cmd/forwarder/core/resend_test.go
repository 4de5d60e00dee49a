package core_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/events"
)

var askForAll = events.InventoryChecked{
	ResendServices: []events.Key{web}, ResendEndpoints: []events.Key{web}, ResendNodes: true,
}

// asking returns a world that has just published the Services, and answers no inventory by itself.
func asking(t *testing.T, interval time.Duration, services int) (*world, []events.Key) {
	w := newWorld(t)
	w.config.InventoryInterval, w.mute = interval, true
	w.lead()
	keys := []events.Key{web}
	w.PutService(loadBalancer("web"))
	for i := 1; i < services; i++ {
		keys = append(keys, events.KeyOf("shop", fmt.Sprint("web-", i)))
		w.PutService(loadBalancer(fmt.Sprint("web-", i)))
	}
	w.take()
	return w, keys
}

// answerNext answers the next inventory, and counts the events that this brings.
func (w *world) answerNext(checked events.InventoryChecked) int {
	w.advance(w.config.InventoryInterval)
	w.take()
	w.echo(checked)
	return len(w.take())
}

func TestABacklogIsNotResentWithEveryInventory(t *testing.T) {
	const services, perInventory = 1500, 25
	w, queued := asking(t, 2*time.Second, services)
	resent := 0
	for ; len(queued) > 0; queued = queued[perInventory:] {
		resent += w.answerNext(events.InventoryChecked{ResendServices: queued, ResendEndpoints: queued})
	}
	if resent > 2*services {
		t.Errorf("%d events were resent while %d drained", resent, 2*services)
	}
}

func TestResendsSlowDownWhileTheSameContentIsAskedFor(t *testing.T) {
	w, _ := asking(t, 2*time.Second, 1)
	var seconds []int
	for at := 2; at <= 100; at += 2 {
		if w.answerNext(askForAll) > 0 {
			seconds = append(seconds, at)
		}
	}
	same(t, "resent at", []int{2, 4, 8, 16, 32, 64, 96}, seconds)

	w.annotate(web, prefix+"scheme", "internal")
	w.expect(changed)
	same(t, "resends of new content", 1, w.answerNext(askForAll))
}

func TestALostEventIsResentEveryMinute(t *testing.T) {
	w, _ := asking(t, time.Minute, 1)
	for range 20 {
		same(t, "resent", 3, w.answerNext(askForAll))
	}
}

func TestAnEmptiedTableIsRefilledAtOnce(t *testing.T) {
	w, keys := asking(t, 2*time.Second, 300)
	everything := events.InventoryChecked{ResendServices: keys, ResendEndpoints: keys}
	for range 2 {
		w.answerNext(events.InventoryChecked{})
		same(t, "resent", 600, w.answerNext(everything))
		same(t, "resent while those are queued", 0, w.answerNext(everything))
	}
}

func TestAnAnswerCannotAskForWhatWasSentAfterItsInventory(t *testing.T) {
	w, _ := asking(t, time.Minute, 1)
	w.advance(30 * time.Second)
	w.echo(events.InventoryChecked{ResendServices: []events.Key{web}, ResendEndpoints: []events.Key{web}})
	w.expect()
}

func TestARepeatedEventKeepsItsChangeID(t *testing.T) {
	w, _ := asking(t, time.Minute, 1)
	w.answerNext(askForAll)
	ids := func(kind events.Type) (ids []string) {
		for _, event := range w.all {
			if event.Payload.Type() == kind {
				ids = append(ids, event.ChangeID)
			}
		}
		return ids
	}
	for _, kind := range []events.Type{changed, endpoints, nodes} {
		same(t, string(kind), slices.Repeat(ids(kind)[:1], 2), ids(kind))
	}

	var failed string
	w.onPublish = func(event events.Event) error {
		failed, w.onPublish = event.ChangeID, nil
		return errors.New("the reply was lost")
	}
	w.annotate(web, prefix+"scheme", "internal")
	w.advance(time.Second)
	same(t, "the retry's ID", []string{failed}, ids(changed)[2:])
	if failed == ids(changed)[0] {
		t.Error("a new change has the ID of the last")
	}
}
