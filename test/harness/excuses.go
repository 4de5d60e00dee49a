package harness

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
)

// The documented exceptions to make before break.
const (
	// Overtaken means that the write cuts nothing in the cluster and the account as its invocation had read them.
	Overtaken = "right by what its pass had read"
	// NoOverlap means that AWS does not allow the old and the new groups in one action.
	NoOverlap = "AWS forbids the overlap"
	// HoldExpired means that unwanted targets had been kept for as long as the stack allows.
	HoldExpired = "the hold ran out"
	// UncheckedUDP means that nothing listens on a new UDP port, which AWS cannot check.
	UncheckedUDP = "AWS cannot check a UDP port"
	// UntriedCheck means that the user's new health check fails, and AWS allows no second group to try it on.
	UntriedCheck = "the new health check could not be tried, and fails"
)

// excuse returns the exception that covers a write which cut a path, or "".
func (w *World) excuse(call simcall.Call, port workingPort) string {
	if excuse := w.forcedCut(call, port); excuse != "" || w.seen == nil {
		return excuse
	}
	return w.excuseAsSeen(call, port)
}

// forcedCut returns the exception that AWS or the user's request forces, or "".
func (w *World) forcedCut(call simcall.Call, port workingPort) string {
	switch input := call.Input.(type) {
	case *elb.ModifyListenerInput:
		if w.forbidsOverlap(input, port) {
			return NoOverlap
		}
		if port.protocol == "udp" && w.isHealthyButDead(port) {
			return UncheckedUDP
		}
	case *elb.DeregisterTargetsInput:
		if w.holdRanOut(input, port) {
			return HoldExpired
		}
	case *elb.ModifyTargetGroupInput:
		if w.failsNewCheck(input, port) && w.forbidsTwin(*input.TargetGroupArn, port) {
			return UntriedCheck
		}
	}
	return ""
}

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
	if w.passesTargetQuota(all, arns, port) {
		return true
	}
	groups := slices.DeleteFunc(all, func(g awssim.TargetGroup) bool { return !slices.Contains(arns, g.ARN) })
	for _, group := range groups {
		if group.IPAddressType != groups[0].IPAddressType || group.Protocol != groups[0].Protocol &&
			(standsAlone(group) || standsAlone(groups[0])) {
			return true
		}
		// A TLS listener takes no TCP_UDP group, and a TCP_UDP listener no other.
		if group.Protocol == "TCP_UDP" && input.Protocol == "TLS" {
			return true
		}
	}
	return len(groups) > cmp.Or(w.options.AWS.Unsure.GroupsPerAction, 5)
}

// standsAlone reports whether no listener forwards to both this group and one of another protocol.
func standsAlone(group awssim.TargetGroup) bool {
	return group.Protocol == "TLS" || strings.Contains(group.Protocol, "QUIC")
}

// forbidsTwin reports whether AWS would refuse a copy of the group beside it.
func (w *World) forbidsTwin(arn string, port workingPort) bool {
	snapshot := w.AWS.Snapshot()
	twin := snapshot.TargetGroups[slices.IndexFunc(snapshot.TargetGroups, func(g awssim.TargetGroup) bool {
		return g.ARN == arn
	})]
	twin.ARN, twin.LoadBalancerARN = "twin", ""
	for _, balancer := range snapshot.LoadBalancers {
		for _, listener := range balancer.Listeners {
			named := slices.ContainsFunc(listener.Forwards, func(f awssim.Forward) bool { return f.TargetGroupARN == arn })
			if named && len(listener.Forwards) == cmp.Or(w.options.AWS.Unsure.GroupsPerAction, 5) {
				return true
			}
		}
	}
	return strings.Contains(twin.Protocol, "QUIC") ||
		w.passesTargetQuota(append(snapshot.TargetGroups, twin), []string{twin.ARN}, port)
}

// failsNewCheck tells a check that the serving targets do not answer from one that the rules do not let through.
func (w *World) failsNewCheck(input *elb.ModifyTargetGroupInput, port workingPort) bool {
	checkPort, _ := strconv.ParseInt(aws.ToString(input.HealthCheckPort), 10, 32)
	return !slices.ContainsFunc(port.paths, func(path awssim.Path) bool {
		return w.probe(awssim.Probe{
			TargetID: path.TargetID, Port: cmp.Or(int32(checkPort), path.TargetPort),
			Protocol: string(input.HealthCheckProtocol), Path: aws.ToString(input.HealthCheckPath),
		})
	})
}

// isHealthyButDead reports whether the port now leads to healthy targets that do not answer on their traffic port.
func (w *World) isHealthyButDead(port workingPort) bool {
	balancer := w.arns[w.Hostname(port.service)]
	return slices.ContainsFunc(w.AWS.Snapshot().TargetGroups, func(group awssim.TargetGroup) bool {
		return group.HealthCheck.Port != "traffic-port" &&
			w.AWS.Share(balancer, port.number, group.ARN) >= w.leastShare(port.service, port.number) &&
			slices.ContainsFunc(group.Targets, func(target awssim.Target) bool {
				return target.State == "healthy" && !w.probe(awssim.Probe{TargetID: target.ID, Port: target.Port})
			})
	})
}
