package core

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"nlbsync.dev/nlbsync/events"
)

// Slice is what the forwarder reads of an EndpointSlice.
type Slice struct {
	Name    string
	Service events.Key

	ports     []events.Port
	endpoints []sliceEndpoint
}

type sliceEndpoint struct {
	address, zone, node string
	// pod is empty for an address that is not a pod's.
	pod                events.Key
	podUID             string
	ready, terminating bool
}

// SliceOf trims a slice.
func SliceOf(object *discoveryv1.EndpointSlice) *Slice {
	slice := &Slice{
		Name: object.Name, Service: events.KeyOf(object.Namespace, object.Labels[discoveryv1.LabelServiceName]),
		endpoints: make([]sliceEndpoint, 0, len(object.Endpoints)),
	}
	for _, port := range object.Ports {
		if port.Port != nil {
			protocol := cmp.Or(valueOf(port.Protocol), corev1.ProtocolTCP)
			slice.ports = append(slice.ports, events.Port{
				Name: valueOf(port.Name), Protocol: string(protocol), Port: *port.Port,
			})
		}
	}
	for _, endpoint := range object.Endpoints {
		if len(endpoint.Addresses) == 0 {
			continue
		}
		entry := sliceEndpoint{
			address: canonical(endpoint.Addresses[0]), zone: valueOf(endpoint.Zone), node: valueOf(endpoint.NodeName),
			ready:       endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready,
			terminating: valueOf(endpoint.Conditions.Terminating),
		}
		if ref := endpoint.TargetRef; ref != nil && ref.Kind == "Pod" {
			entry.pod, entry.podUID = events.KeyOf(cmp.Or(ref.Namespace, object.Namespace), ref.Name), string(ref.UID)
		}
		if entry.address != "" {
			slice.endpoints = append(slice.endpoints, entry)
		}
	}
	return slice
}

// resolve finds the number behind each of the Service's ports.
func (s *Slice) resolve(backend *events.BackendEndpoints) []events.ResolvedPort {
	var resolved []events.ResolvedPort
	for _, port := range backend.Ports {
		at := slices.IndexFunc(s.ports, func(p events.Port) bool {
			return p.Protocol == port.Protocol && p.Name == port.Name
		})
		if at < 0 && !backend.Manual {
			// EndpointSlices lag behind a renamed port. Matching by number keeps its pods as targets meanwhile.
			at = slices.IndexFunc(s.ports, func(p events.Port) bool {
				return p.Protocol == port.Protocol && strconv.Itoa(int(p.Port)) == port.TargetPort
			})
		}
		if at >= 0 {
			resolved = append(resolved, events.ResolvedPort{Protocol: port.Protocol, Port: port.Port, Target: s.ports[at].Port})
		}
	}
	slices.SortFunc(resolved, comparePorts)
	return resolved
}

func comparePorts(a, b events.ResolvedPort) int {
	return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Target, b.Target))
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
