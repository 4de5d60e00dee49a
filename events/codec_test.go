package events

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"nlbsync.dev/nlbsync/events/pack"
)

// noise does not compress below half its size.
func noise(size int) string {
	data := make([]byte, size/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return hex.EncodeToString(data)
}

// manyEndpoints is a hard case to compress: scattered addresses, and every pod gated and with its own interface.
func manyEndpoints(count int) *Endpoints {
	random := rand.New(rand.NewPCG(1, 2))
	id := func() string { return fmt.Sprintf("0%016x", random.Uint64()) }
	instances := make([]string, 200)
	for i := range instances {
		instances[i] = "i-" + id()
	}
	set := EndpointSet{Ports: []ResolvedPort{{Protocol: "TCP", Port: 80, Target: 8080}}}
	for range count {
		uid := id()[1:] + id()[1:]
		set.Endpoints = append(set.Endpoints, Endpoint{
			Address: fmt.Sprintf("10.%d.%d.%d", random.IntN(4), random.IntN(256), random.IntN(256)), Zone: "us-east-1" +
				string(rune('a'+random.IntN(3))),
			Instance: instances[random.IntN(len(instances))], Interface: "eni-" + id(),
			GatedPod: strings.Join([]string{uid[:8], uid[8:12], uid[12:16], uid[16:20], uid[20:]}, "-"),
		})
	}
	endpoints := &Endpoints{Ref: sampleRef, Backends: []BackendEndpoints{{Name: "sample", Sets: []EndpointSet{set}}}}
	endpoints.Hash = endpoints.ContentHash()
	return endpoints
}

// forge wraps a payload without the checks of Encode.
func forge(kind Type, data, packed []byte) []byte {
	body := detail{Schema: SchemaVersion, Header: sampleEvent(nil).Header, Data: data, Gzip: packed}
	return must(json.Marshal(Envelope{Source: kind.Source("sandbox"), DetailType: kind, Detail: must(json.Marshal(body))}))
}

func TestFiveThousandEndpointsTravelWhole(t *testing.T) {
	sent := sampleEvent(manyEndpoints(5000))
	body := must(sent.Marshal())
	t.Logf("%d bytes on the wire", len(body))
	if !bytes.Contains(body, []byte(`"gzip":`)) || len(body) > 400<<10 {
		t.Errorf("the event has %d bytes; want it compressed to fit a table item", len(body))
	}
	if diff := cmp.Diff(sent, must(Unmarshal(body))); diff != "" {
		t.Error(diff)
	}
}

func TestBothSidesRefuseOversizedPayloads(t *testing.T) {
	for name, message := range map[string]string{
		"too large when compressed": noise(2*MaxDataBytes + 1000),
		"too large when expanded":   strings.Repeat("a", MaxDecodedBytes),
	} {
		status := &Status{Ref: sampleRef, Message: message}
		if _, err := sampleEvent(status).Encode(); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: Encode says %v", name, err)
		}
		data := must(json.Marshal(status))
		for _, body := range [][]byte{
			forge(TypeStatusChanged, data, nil), forge(TypeStatusChanged, nil, pack.Compress(data)),
		} {
			if _, err := Unmarshal(body); !errors.Is(err, ErrTooLarge) {
				t.Errorf("%s: Unmarshal says %v", name, err)
			}
		}
	}
}

func TestAPayloadMayExpandToExactlyTheLimit(t *testing.T) {
	data := must(json.Marshal(&Status{Ref: sampleRef}))
	data = append(data, bytes.Repeat([]byte(" "), MaxDecodedBytes-len(data))...)
	if _, err := Unmarshal(forge(TypeStatusChanged, nil, pack.Compress(data))); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := Unmarshal(forge(TypeStatusChanged, nil, pack.Compress(append(data, ' ')))); !errors.Is(err, ErrTooLarge) {
		t.Errorf("one byte past the limit: %v", err)
	}
}

func TestDamagedEventsAreRefused(t *testing.T) {
	packed := pack.Compress(must(json.Marshal(&Status{Ref: sampleRef})))
	good := forge(TypeStatusChanged, nil, packed)
	for name, body := range map[string][]byte{
		"not JSON":         []byte("hello"),
		"not gzip":         forge(TypeStatusChanged, nil, []byte("hello, and more")),
		"cut short":        forge(TypeStatusChanged, nil, packed[:len(packed)-4]),
		"null data":        forge(TypeStatusChanged, []byte("null"), nil),
		"another's source": bytes.Replace(good, []byte("functions.sandbox"), []byte("functions.other"), 1),
	} {
		if event, err := Unmarshal(body); err == nil {
			t.Errorf("%s: decoded %+v", name, event)
		}
	}
}

func TestCountsAreAcceptedUpToTheirLimit(t *testing.T) {
	for _, test := range []struct {
		field string
		limit int
		with  func(count int) Payload
	}{
		{"ports", MaxPorts, func(n int) Payload { return &Service{Ref: sampleRef, Hash: "h", Ports: make([]Port, n)} }},
		{"backends", MaxBackends, func(n int) Payload {
			return &Service{Ref: sampleRef, Hash: "h", Backends: slices.Repeat([]Backend{{Name: "b"}}, n)}
		}},
		{"annotations", MaxAnnotationBytes, func(n int) Payload {
			return &Deletion{Ref: sampleRef, Hash: "h", Annotations: map[string]string{"k": strings.Repeat("v", n-1)}}
		}},
		{"endpoints", MaxEndpoints, func(n int) Payload {
			sets := []EndpointSet{{Endpoints: slices.Repeat([]Endpoint{{Address: "10.0.0.1"}}, n)}}
			return &Endpoints{Ref: sampleRef, Hash: "h", Backends: []BackendEndpoints{{Name: "b", Sets: sets}}}
		}},
		{"nodes", MaxNodes, func(n int) Payload { return &Nodes{Hash: "h", Nodes: make([]Node, n)} }},
		{"parts", MaxInventoryParts, func(n int) Payload { return &Inventory{TakenAt: sampleTime, Part: 1, Parts: n} }},
		{"entries", InventoryPartSize, func(n int) Payload {
			return &Inventory{
				TakenAt: sampleTime, Part: 1, Parts: 1, Entries: slices.Repeat([]InventoryEntry{{Ref: sampleRef}}, n),
			}
		}},
	} {
		if _, err := Unmarshal(must(sampleEvent(test.with(test.limit)).Marshal())); err != nil {
			t.Errorf("%s at the limit: %v", test.field, err)
		}
		over := test.with(test.limit + 1)
		_, sending := sampleEvent(over).Encode()
		_, receiving := Unmarshal(forge(over.Type(), nil, pack.Compress(must(json.Marshal(over)))))
		for _, err := range []error{sending, receiving} {
			if err == nil || !strings.Contains(err.Error(), test.field) ||
				!strings.Contains(err.Error(), fmt.Sprint(test.limit)) {
				t.Errorf("%s past the limit: %v; want the field and the limit named", test.field, err)
			}
		}
	}
}

func TestMalformedPayloadsAreRefused(t *testing.T) {
	for want, payload := range map[string]Payload{
		"not an IP address": &Endpoints{
			Ref: sampleRef, Hash: "h", Backends: []BackendEndpoints{
				{Name: "b", Sets: []EndpointSet{{Endpoints: []Endpoint{{Address: "pod"}}}}},
			},
		},
		"not a Service name": &Service{Ref: sampleRef, Hash: "h", Backends: []Backend{{Name: "other/b"}}},
		"part 3 of 2":        &Inventory{TakenAt: sampleTime, Part: 3, Parts: 2},
		"needs takenAt":      &Inventory{Part: 1, Parts: 1},
		"not both":           &Wake{Key: sampleRef.Key, Job: "j"},
		"namespace/name":     &Wake{},
		"uid":                &Status{Ref: Ref{Key: sampleRef.Key}},
	} {
		if _, err := Unmarshal(forge(payload.Type(), must(json.Marshal(payload)), nil)); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	for _, payload := range fullPayloads {
		f.Add(must(sampleEvent(payload).Marshal()))
		f.Add(forge(payload.Type(), nil, pack.Compress(must(json.Marshal(payload)))))
	}
	f.Add([]byte(`{"detail-type":"Wake","detail":null}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		event, err := Unmarshal(body)
		if err != nil {
			return
		}
		again, err := event.Marshal()
		if errors.Is(err, ErrTooLarge) {
			return
		}
		if err != nil {
			t.Fatalf("a decoded event does not encode: %v", err)
		}
		if diff := cmp.Diff(event, must(Unmarshal(again)), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("a round trip changed the event:\n%s", diff)
		}
	})
}
