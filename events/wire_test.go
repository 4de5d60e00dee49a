package events

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	fullRef   = Ref{Key: "n/s", UID: "u"}
	fullPorts = []Port{{Name: "p", Protocol: "TCP", Port: 1, TargetPort: "t", NodePort: 2}}
	fullNote  = Notice{Reason: "R", Message: "m"}
)

// fullPayloads set every field.
var fullPayloads = []Payload{
	&Service{Ref: fullRef, Hash: "h", Class: "c", Annotations: map[string]string{"k": "v"}, Ports: fullPorts,
		ExternalTrafficPolicy: "Local", HealthCheckNodePort: 3, SourceRanges: []string{"10.0.0.0/8"}, IPFamilies: []string{
			"IPv4",
		},
		SessionAffinity: "ClientIP", LoadBalancerIP: "10.0.0.1", Refusal: &fullNote, Hostname: "host",
		Backends: []Backend{{Name: "b", Ports: fullPorts, IPFamilies: []string{"IPv6"}, ExternalTrafficPolicy: "Local",
			HealthCheckNodePort: 4}}},
	&Deletion{Ref: fullRef, Hash: "h", Annotations: map[string]string{"k": "v"}},
	&Endpoints{Ref: fullRef, Hash: "h", Backends: []BackendEndpoints{{Name: "b", Ports: fullPorts, Manual: true,
		Lingering: []string{"10.0.0.2"}, Gone: []string{"10.0.0.3"}, Sets: []EndpointSet{{Ports: []ResolvedPort{
			{Protocol: "TCP", Port: 1, Target: 5},
		},
			Endpoints: []Endpoint{{Address: "10.0.0.1", Zone: "z", Instance: "i", Interface: "e", GatedPod: "g",
				QUICServerID: "q"}}}}}}},
	&Nodes{
		Hash: "h", LabelKeys: []string{"k"}, Nodes: []Node{
			{Name: "n", Instance: "i", Zone: "z", State: NodeReady, Labels: map[string]string{"k": "v"}},
		},
	},
	&Inventory{
		TakenAt: sampleTime, Part: 1, Parts: 2, NodesHash: "n", Entries: []InventoryEntry{
			{Ref: fullRef, Hash: "h", EndpointsHash: "e", StatusSeq: 6},
		},
	},
	&Status{Ref: fullRef, InputHash: "h", Ready: true, Reason: "R", Message: "m", Ingress: &Address{Hostname: "host"},
		Released: true,
		Warnings: []Notice{fullNote}, OneOffEvents: []OneOffEvent{{Notice: fullNote, At: sampleTime, Warning: true}},
		Needs:       Needs{Backends: []string{"b"}, NodeLabels: []string{"k"}, Addresses: []string{"10.0.0.1"}},
		ClearedPods: []string{"g"}},
	&InventoryChecked{ResendServices: []Key{"n/s"}, ResendEndpoints: []Key{"n/e"}, ResendNodes: true, Refusal: &fullNote},
	&Wake{Job: "j"},
}

const (
	wireRef   = `"service":"n/s","uid":"u"`
	wirePorts = `"ports":[{"name":"p","protocol":"TCP","port":1,"targetPort":"t","nodePort":2}]`
	wireNote  = `"reason":"R","message":"m"`
)

// wireData is schema 1 as deployed releases write it. -update leaves it alone: a
// field may be added here, but one that is renamed or removed needs a new schema version.
var wireData = map[Type]string{
	TypeServiceChanged: `{` + wireRef + `,"hash":"h","class":"c","annotations":{"k":"v"},` + wirePorts +
		`,"externalTrafficPolicy":"Local","healthCheckNodePort":3,"loadBalancerSourceRanges":["10.0.0.0/8"],` +
		`"ipFamilies":["IPv4"],` +
		`"sessionAffinity":"ClientIP","loadBalancerIP":"10.0.0.1","backends":[{"name":"b",` + wirePorts +
		`,"ipFamilies":["IPv6"],"externalTrafficPolicy":"Local","healthCheckNodePort":4}],"refusal":{` + wireNote +
		`},"hostname":"host"}`,
	TypeServiceDeleted: `{` + wireRef + `,"hash":"h","annotations":{"k":"v"}}`,
	TypeEndpointsChanged: `{` + wireRef + `,"hash":"h","backends":[{"name":"b",` + wirePorts +
		`,"manual":true,"sets":[{"ports":[{"protocol":"TCP","port":1,"target":5}],"endpoints":[{"address":"10.0.0.1",` +
		`"zone":"z",` +
		`"instance":"i","interface":"e","gatedPod":"g","quicServerID":"q"}]}],"lingering":["10.0.0.2"],` +
		`"gone":["10.0.0.3"]}]}`,
	TypeNodesChanged: `{"hash":"h","labelKeys":["k"],"nodes":[{"name":"n","instance":"i","zone":"z","state":"Ready",` +
		`"labels":{"k":"v"}}]}`,
	TypeInventory: `{"takenAt":"2026-01-01T12:00:00Z","part":1,"parts":2,"nodesHash":"n","entries":[{` + wireRef +
		`,"hash":"h","endpointsHash":"e","statusSeq":6}]}`,
	TypeStatusChanged: `{` + wireRef + `,"inputHash":"h","ready":true,` + wireNote + `,"ingress":{"hostname":"host"},` +
		`"released":true,` +
		`"warnings":[{` + wireNote + `}],"happenings":[{` + wireNote + `,"at":"2026-01-01T12:00:00Z","warning":true}],` +
		`"needs":{"backends":["b"],"nodeLabels":["k"],"addresses":["10.0.0.1"]},"clearedPods":["g"]}`,
	TypeInventoryChecked: `{"resendServices":["n/s"],"resendEndpoints":["n/e"],"resendNodes":true,"refusal":{` +
		wireNote + `}}`,
	TypeWake: `{"job":"j"}`,
}

func TestWireFormIsPinned(t *testing.T) {
	for i, payload := range fullPayloads {
		source := "nlbsync.forwarder.sandbox"
		if i >= 5 {
			source = "nlbsync.functions.sandbox"
		}
		wire := `{"source":"` + source + `","detail-type":"` + string(payload.Type()) + `","detail":{"schema":1,` +
			`"cluster":"sandbox",` +
			`"clusterUID":"sample-cluster-uid","version":{"term":1,"counter":1},"changeID":"sample-change","data":` +
			wireData[payload.Type()] + `}}`
		if diff := cmp.Diff(wire, string(must(sampleEvent(payload).Marshal()))); diff != "" {
			t.Errorf("writing %s:\n%s", payload.Type(), diff)
		}
		if diff := cmp.Diff(sampleEvent(payload), must(Unmarshal([]byte(wire)))); diff != "" {
			t.Errorf("reading %s:\n%s", payload.Type(), diff)
		}
	}
}

func TestHashesFollowOnlyWhatTheFunctionsRead(t *testing.T) {
	service := Service{Ref: fullRef, Ports: fullPorts}
	shown, edited := service, service
	shown.Hash, shown.Hostname, edited.Class = "h", "host", "c"
	if shown.ContentHash() != service.ContentHash() || edited.ContentHash() == service.ContentHash() {
		t.Error("a Service's hash must ignore its hostname and follow its spec")
	}
	if (Service{Ref: fullRef}).ContentHash() == (Deletion{Ref: fullRef}).ContentHash() {
		t.Error("a deletion has the hash of the living Service")
	}
	hashOf := func(backend BackendEndpoints) string {
		return Endpoints{Backends: []BackendEndpoints{backend}}.ContentHash()
	}
	addresses := []string{"10.0.0.1"}
	if none := hashOf(BackendEndpoints{}); hashOf(BackendEndpoints{Gone: addresses}) != none ||
		hashOf(BackendEndpoints{Lingering: addresses}) == none {
		t.Error("the endpoints' hash must ignore Gone and follow Lingering")
	}
}

func TestALaterTermOutbidsAnyCounter(t *testing.T) {
	ascending := []Version{{1, 1}, {1, 900}, {2, 0}}
	for i, a := range ascending {
		for j, b := range ascending {
			if a.After(b) != (i > j) {
				t.Errorf("%v.After(%v) = %v", a, b, a.After(b))
			}
		}
	}
}
