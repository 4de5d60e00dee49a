package core

import (
	"cmp"
)

// locate finds the pod that really has the endpoint's address, or marks the endpoint as hand-written. Anyone who may
// write an EndpointSlice can name any node or pod in it, but only the kubelet writes a pod's addresses.
func (b *endpointBuild) locate(target *candidate, namespace string) {
	if podNamespace, _ := target.pod.key.Split(); target.ownAddress && podNamespace == namespace {
		return
	}
	holder := b.holderOf(namespace, target.Address)
	if target.HandWritten = holder == nil; holder != nil {
		node := b.node(holder.Node)
		target.Zone, target.Instance = cmp.Or(node.Zone, target.Zone), node.Instance
		target.Interface = holder.interfaceID(target.Address)
	}
}

// holderOf returns the namespace's live pod that has the address, or nil.
func (b *endpointBuild) holderOf(namespace, address string) (holder *Pod) {
	for _, pod := range b.cluster.PodsAt(namespace, address) {
		if !pod.Ended && (holder == nil || pod.Key < holder.Key) {
			holder = pod
		}
	}
	if holder != nil {
		b.inputs = append(b.inputs, holder.Key)
	}
	return holder
}
