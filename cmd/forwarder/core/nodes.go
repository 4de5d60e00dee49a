package core

import (
	"cmp"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/events"
)

// Node is what the forwarder reads of a node. A heartbeat changes none of it.
type Node struct {
	Name, Instance, Zone string
	Labels               map[string]string
	Ready                corev1.ConditionStatus
	// Excluded nodes are labelled to take no instance traffic, though their pods can be ip targets.
	Excluded bool
	// Leaving nodes are about to be removed, and take only the traffic that no other node can pass to their pods.
	Leaving bool
	Fargate bool
}

var (
	providerIDPattern = regexp.MustCompile(`^(?:aws://[^/]*/(?:([^/]*)/)?)?(i-[0-9A-Za-z]+)$`)
	// The presence of these labels counts, whatever their value.
	exclusionLabels = []string{
		"node-role.kubernetes.io/master",
		corev1.LabelNodeExcludeBalancers,
		"alpha.service-controller.kubernetes.io/exclude-balancer",
	}
)

// NodeOf trims a node.
func NodeOf(object *corev1.Node) *Node {
	node := &Node{
		Name: object.Name, Labels: object.Labels, Ready: corev1.ConditionFalse,
		Zone:    object.Labels[corev1.LabelTopologyZone],
		Fargate: object.Labels["eks.amazonaws.com/compute-type"] == "fargate",
		Leaving: slices.ContainsFunc(object.Spec.Taints, marksRemoval),
	}
	if match := providerIDPattern.FindStringSubmatch(object.Spec.ProviderID); match != nil {
		node.Zone, node.Instance = cmp.Or(node.Zone, match[1]), match[2]
	}
	for _, label := range exclusionLabels {
		if _, ok := object.Labels[label]; ok {
			node.Excluded = true
		}
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			node.Ready = condition.Status
		}
	}
	return node
}

func marksRemoval(taint corev1.Taint) bool {
	return taint.Key == "ToBeDeletedByClusterAutoscaler" ||
		taint.Key == "karpenter.sh/disrupted" && taint.Effect == corev1.TaintEffectNoSchedule
}

func (n *Node) state() events.NodeState {
	switch {
	case n.Excluded, n.Leaving:
	case n.Ready == corev1.ConditionTrue:
		return events.NodeReady
	case n.Ready == corev1.ConditionUnknown:
		return events.NodeUnknown
	}
	return events.NodeExcluded
}

func (f *Forwarder) buildNodes() *events.Nodes {
	nodes := &events.Nodes{LabelKeys: f.neededNodeLabels()}
	for _, node := range f.cluster.Nodes() {
		if node.Fargate {
			continue
		}
		entry := events.Node{Name: node.Name, Instance: node.Instance, Zone: node.Zone, State: node.state()}
		for _, key := range nodes.LabelKeys {
			if value, ok := node.Labels[key]; ok {
				if entry.Labels == nil {
					entry.Labels = map[string]string{}
				}
				entry.Labels[key] = value
			}
		}
		nodes.Nodes = append(nodes.Nodes, entry)
	}
	slices.SortFunc(nodes.Nodes, func(a, b events.Node) int { return cmp.Compare(a.Name, b.Name) })
	nodes.Hash = nodes.ContentHash()
	return nodes
}

func (f *Forwarder) prepareNodes() *outgoing {
	nodes := f.buildNodes()
	if !f.nodes.offer(nodes.Hash) {
		return nil
	}
	return &outgoing{payloads: []events.Payload{nodes}, delivery: &f.nodes, delivered: func() { f.nodes.delivered = true }}
}
