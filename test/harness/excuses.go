package harness

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/infra/sandbox/awssim"
	"nlbsync.dev/nlbsync/infra/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/forwarder"
	"nlbsync.dev/nlbsync/shared/record"
)

// The documented exceptions to make before break.
const (
	// Overtaken means that the cluster had moved on from what the function could know.
	Overtaken = "overtaken by a newer change"
	// NoOverlap means that AWS does not allow the old and the new groups in one action.
	NoOverlap = "AWS forbids the overlap"
	// HoldExpired means that unwanted targets had been kept for as long as the stack allows.
	HoldExpired = "the hold ran out"
	// UnseenDrift means that a change by hand was too recent for every read to show it.
	UnseenDrift = "a stale read hid a change by hand"
	// RuleRevoked means that someone has revoked a rule on the new path, which health checks do not take.
	RuleRevoked = "a rule was revoked by hand"
	// CheckedElsewhere means that the new targets pass a health check on another port than the one that is dead.
	CheckedElsewhere = "the health check is on another port"
	// HealthCheckEdited means that the user's new health check fails.
	HealthCheckEdited = "the new health check fails"
)

// excuse returns the exception that covers a write which cut a path, or "".
func (w *World) excuse(call simcall.Call, port workingPort) string {
	r := w.Record(port.service)
	if w.current != nil && w.changedSince(port.service, w.current.changes) || w.isBehind(port, r) {
		return Overtaken
	}
	unseen := func(service string) bool { return w.current.began.Sub(w.driftedAt[service]) < w.options.AWS.StaleReads }
	if w.current != nil && (unseen(port.service) || unseen("")) {
		return UnseenDrift
	}
	if call.Service == serviceELB && !strings.HasPrefix(call.Action, "Delete") && w.lacksRevokedRule(r, port) {
		return RuleRevoked
	}
	switch input := call.Input.(type) {
	case *elb.ModifyListenerInput:
		if w.forbidsOverlap(input, port) {
			return NoOverlap
		}
		if w.isHealthyButDead(port) {
			return CheckedElsewhere
		}
	case *elb.DeregisterTargetsInput:
		for _, filled := range r.Targets.Groups {
			if filled.ARN == *input.TargetGroupArn && !filled.HeldSince.IsZero() && w.now.Sub(filled.HeldSince) >= w.Config.Timing.Hold.Std() {
				return HoldExpired
			}
		}
	case *elb.ModifyTargetGroupInput:
		if w.failsNewCheck(input, port) {
			return HealthCheckEdited
		}
	}
	return ""
}

func (w *World) noteChange(service string) {
	w.changes++
	w.changedAt[service] = w.changes
}

// changedSince counts changes to the Service, its pods, its weighted backends and the nodes, and those by hand in AWS.
func (w *World) changedSince(service string, count int) bool {
	names := []string{"", service}
	for _, backend := range w.inputOf(w.applied[service]).Backends {
		names = append(names, backend.Name)
	}
	return slices.ContainsFunc(names, func(name string) bool { return w.changedAt[name] > count })
}

func (w *World) inputOf(service *corev1.Service) *events.Service {
	if service == nil || service.DeletionTimestamp != nil {
		return nil
	}
	return forwarder.ServiceEvent(service, func(name string) *corev1.Service { return w.applied[name] })
}

// sameButForTags ignores the hostname too: neither bears on a path.
func sameButForTags(a, b *events.Service) bool {
	if a == nil || b == nil {
		return a == b
	}
	essence := func(input events.Service) string {
		input.Annotations, input.Hash, input.Hostname = maps.Clone(input.Annotations), "", ""
		delete(input.Annotations, fullKey("additional-resource-tags"))
		return events.Digest(input)
	}
	return essence(*a) == essence(*b)
}

// isBehind reports whether the table's input is older than the cluster. A lost table is no excuse.
func (w *World) isBehind(port workingPort, r *record.Record) bool {
	if r.InputHash() != "" && !sameButForTags(r.Service, w.inputOf(w.applied[port.service])) {
		return true
	}
	stack := w.Stack()
	endpoints, err := stack.Table.Endpoints(context.Background(), Key(port.service))
	w.Must(err)
	if endpoints.Value.Data != nil {
		for _, backend := range endpoints.Value.Data.Backends {
			for _, set := range backend.Sets {
				if slices.ContainsFunc(set.Endpoints, func(e events.Endpoint) bool { return !backend.Manual && w.hasEnded(e.Address) }) {
					return true
				}
			}
			// A live pod has the address of one that is gone.
			if slices.ContainsFunc(port.paths, func(path awssim.Path) bool { return slices.Contains(backend.Gone, path.TargetID) }) {
				return true
			}
		}
	}
	nodes, err := stack.Table.NodeView(context.Background())
	w.Must(err)
	return slices.ContainsFunc(port.paths, func(path awssim.Path) bool {
		return w.byInstance[path.TargetID] != nil && nodes.Value.Data != nil &&
			!slices.ContainsFunc(nodes.Value.Data.Nodes, func(node events.Node) bool { return node.Instance == path.TargetID })
	})
}

func (w *World) hasEnded(address string) bool {
	pod := w.byAddress[address]
	return pod == nil && w.released[address] || pod != nil && pod.Terminating
}

// lacksRevokedRule reports whether a rule on the way to the port was revoked by hand, and is still missing.
func (w *World) lacksRevokedRule(r *record.Record, port workingPort) bool {
	needed := record.RuleSet{}
	for _, group := range r.Resources.Groups {
		if balancer := r.Resources.Balancer(group.Balancer); balancer != nil && group.Identity.ListenerPort == port.number {
			filled, _ := r.Targets.Filled(group)
			for id, rules := range group.Needs(balancer.NodeAccess, filled) {
				needed[id] = append(needed[id], rules...)
			}
		}
	}
	for _, group := range r.Resources.SecurityGroups {
		needed[group.ID] = slices.DeleteFunc(slices.Clone(group.Ingress), func(rule record.Rule) bool { return rule.From > port.number || rule.To < port.number })
	}
	return slices.ContainsFunc(w.revoked, func(gone revocation) bool {
		return slices.ContainsFunc(needed[gone.group], func(need record.Rule) bool {
			if need.Peer == record.PeerVPC4 {
				need.Peer = vpcBlock
			}
			return ruleOf(gone.rule).Covers(need) && !w.admits(gone.group, need)
		})
	})
}

const vpcBlock = "10.0.0.0/16"

func (w *World) forbidsOverlap(input *elb.ModifyListenerInput, port workingPort) bool {
	arns := []string{aws.ToString(input.DefaultActions[0].TargetGroupArn)}
	if forward := input.DefaultActions[0].ForwardConfig; forward != nil {
		for _, tuple := range forward.TargetGroups {
			arns = append(arns, *tuple.TargetGroupArn)
		}
	}
	all := w.AWS.Snapshot().TargetGroups
	reachable := func(target awssim.Target) bool { return target.State != "draining" && target.State != "unused" }
	if !slices.ContainsFunc(all, func(g awssim.TargetGroup) bool {
		return slices.Contains(arns, g.ARN) && slices.ContainsFunc(g.Targets, reachable)
	}) {
		return false // nothing excuses a switch to no one
	}
	for _, path := range port.paths {
		arns = append(arns, path.TargetGroupARN)
	}
	groups := slices.DeleteFunc(all, func(g awssim.TargetGroup) bool { return !slices.Contains(arns, g.ARN) })
	targets := 0
	for _, group := range groups {
		targets += len(group.Targets)
		if group.IPAddressType != groups[0].IPAddressType || group.Protocol != groups[0].Protocol && (standsAlone(group) || standsAlone(groups[0])) {
			return true
		}
		// A TLS listener takes no TCP_UDP group, and a TCP_UDP listener no other.
		if group.Protocol == "TCP_UDP" && input.Protocol == "TLS" {
			return true
		}
	}
	return len(groups) > cmp.Or(w.options.AWS.Unsure.GroupsPerAction, 5) || targets > w.Config.Quotas.TargetsPerZone
}

// standsAlone reports whether no listener forwards to both this group and one of another protocol.
func standsAlone(group awssim.TargetGroup) bool {
	return group.Protocol == "TLS" || strings.Contains(group.Protocol, "QUIC")
}

// failsNewCheck tells a check that the serving targets do not answer from one that the rules do not let through.
func (w *World) failsNewCheck(input *elb.ModifyTargetGroupInput, port workingPort) bool {
	checkPort, _ := strconv.ParseInt(aws.ToString(input.HealthCheckPort), 10, 32)
	return !slices.ContainsFunc(port.paths, func(path awssim.Path) bool {
		return w.probe(awssim.Probe{TargetID: path.TargetID, Port: cmp.Or(int32(checkPort), path.TargetPort)})
	})
}

// isHealthyButDead reports whether the port now leads to healthy targets that do not answer on their traffic port.
func (w *World) isHealthyButDead(port workingPort) bool {
	balancer := w.arns[w.Hostname(port.service)]
	return slices.ContainsFunc(w.AWS.Snapshot().TargetGroups, func(group awssim.TargetGroup) bool {
		return group.HealthCheck.Port != "traffic-port" && w.AWS.Share(balancer, port.number, group.ARN) >= leastShare &&
			slices.ContainsFunc(group.Targets, func(target awssim.Target) bool {
				return target.State == "healthy" && !w.probe(awssim.Probe{TargetID: target.ID, Port: target.Port})
			})
	})
}
