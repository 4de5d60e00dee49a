package harness

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/infra/sandbox/awssim"
	"nlbsync.dev/nlbsync/infra/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/names"
)

// Client is the address whose connections the checks follow. It is in the VPC, and
// a port is watched only while the Service's source ranges admit it.
var Client = netip.MustParseAddr("10.0.200.5")

// oracle is what the checks know. It comes from the cluster and the simulator, not from the product's parser.
type oracle struct {
	broken string
	wishes map[string]*wishes
	// arns maps hostnames to load balancers.
	arns    map[string]string
	revoked []revocation
	// driftedAt is when each Service was last changed by hand, and under "" when what they share was.
	driftedAt map[string]time.Time
	foreigners
}

// wishes is all that a Service's owner has ever asked for.
type wishes struct {
	public, open, deleted, replacement bool
	ranges                             []netip.Prefix
}

func newOracle() oracle {
	return oracle{
		wishes: map[string]*wishes{}, arns: map[string]string{}, driftedAt: map[string]time.Time{},
		foreigners: foreigners{protected: map[string][]string{}, whole: map[string]bool{}},
	}
}

// Violate fails the test as soon as the present call has returned.
func (w *World) Violate(format string, args ...any) {
	if w.broken == "" {
		w.broken = fmt.Sprintf(format, args...)
	}
}

func sourceRanges(service *corev1.Service) (ranges []netip.Prefix) {
	stated := service.Spec.LoadBalancerSourceRanges
	if len(stated) == 0 {
		stated = strings.Split(service.Annotations[fullKey("/load-balancer-source-ranges")], ",")
	}
	for _, text := range stated {
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			ranges = append(ranges, prefix.Masked())
		}
	}
	return ranges
}

func isWanted(service *corev1.Service) bool {
	return service != nil && service.DeletionTimestamp == nil && service.Spec.Type == corev1.ServiceTypeLoadBalancer
}

func (w *World) noteWishes(name string, service *corev1.Service) {
	if w.wishes[name] == nil {
		w.wishes[name] = &wishes{}
	}
	wish := w.wishes[name]
	if !isWanted(service) {
		wish.deleted = true
		return
	}
	says := func(key, value string) bool {
		return strings.EqualFold(strings.TrimSpace(service.Annotations[fullKey(key)]), value)
	}
	wish.public = wish.public || says("scheme", "internet-facing") || says("internal", "false")
	wish.replacement = wish.replacement || says("nlbsync.dev/allow-replacement", "true")
	wish.ranges = append(wish.ranges, sourceRanges(service)...)
	wish.open = wish.open || len(service.Spec.LoadBalancerSourceRanges) == 0 && says("/load-balancer-source-ranges", "")
}

// Checked is an interceptor that holds an ELBv2 or EC2 write to the promises.
func (w *World) Checked(_ context.Context, call simcall.Call, perform func() error) error {
	if !call.Write || call.Service != serviceELB && call.Service != serviceEC2 || w.options.Unchecked {
		return perform()
	}
	before, accesses := w.workingPorts(), call.Access()
	err := perform()
	resource := "absent"
	if len(accesses) > 0 {
		resource = accesses[0].Resource
	}
	w.log.Info("write", "function", call.Caller, "action", call.Action, "resource", resource, "error", err)
	if err == nil {
		w.checkDoubt(call, accesses)
	}
	w.checkForeigners(call)
	w.forgetRestoredRules()
	for _, port := range before {
		if len(w.workingPaths(port.service, port.number, port.protocol)) > 0 {
			continue
		}
		if excuse := w.excuse(call, port); excuse != "" {
			w.Excused[excuse]++
		} else {
			w.Violate("make before break: %s by %s cut the last path of %s port %d/%s, which led to %v", call.Action, call.Caller, port.service, port.number, port.protocol, port.paths)
		}
	}
	return err
}

type workingPort struct {
	service  string
	number   int32
	protocol string
	paths    []awssim.Path
}

func (w *World) workingPorts() (working []workingPort) {
	for _, name := range slices.Sorted(maps.Keys(w.applied)) {
		service := w.applied[name]
		if !isWanted(service) {
			continue
		}
		if ranges := sourceRanges(service); len(ranges) > 0 && !slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(Client) }) {
			continue
		}
		for _, port := range service.Spec.Ports {
			protocol := strings.ToLower(string(port.Protocol))
			if paths := w.workingPaths(name, port.Port, protocol); len(paths) > 0 {
				working = append(working, workingPort{name, port.Port, protocol, paths})
			}
		}
	}
	return working
}

// leastShare is the part of the traffic below which a group is no path: a port that has no other is down.
const leastShare = 0.01

func (w *World) workingPaths(service string, port int32, protocol string) []awssim.Path {
	return slices.DeleteFunc(w.Paths(service, port, protocol), func(path awssim.Path) bool {
		return w.AWS.Share(w.arns[w.Hostname(service)], port, path.TargetGroupARN) < leastShare
	})
}

// Paths lists the live targets that Client reaches through the hostname that the Service shows.
func (w *World) Paths(service string, port int32, protocol string) []awssim.Path {
	hostname := w.Hostname(service)
	if _, known := w.arns[hostname]; !known && hostname != "" {
		for _, balancer := range w.AWS.Snapshot().LoadBalancers {
			w.arns[strings.ToLower(balancer.DNSName)] = balancer.ARN
		}
	}
	return slices.DeleteFunc(w.AWS.Paths(w.arns[hostname], port, protocol, Client), func(path awssim.Path) bool {
		pod := w.byAddress[path.TargetID]
		return pod != nil && pod.Terminating || !w.probe(awssim.Probe{TargetID: path.TargetID, Port: path.TargetPort})
	})
}

// checkDoubt holds deletions and exposure to what the Service's owner has asked for at some time.
func (w *World) checkDoubt(call simcall.Call, accesses []simcall.Access) {
	var owner string
	for _, access := range accesses {
		for _, key := range []string{"aws:ResourceTag/" + names.TagService, "aws:RequestTag/" + names.TagService} {
			if values := access.Context[key]; len(values) > 0 {
				_, owner = events.Key(values[0]).Split()
			}
		}
	}
	wish := w.wishes[owner]
	if wish == nil {
		return
	}
	switch input := call.Input.(type) {
	case *elb.CreateLoadBalancerInput:
		if input.Scheme != "internal" && !wish.public {
			w.Violate("doubt never exposes: %s got an internet-facing load balancer that it never asked for", owner)
		}
	case *elb.DeleteLoadBalancerInput:
		if !wish.deleted && !wish.replacement {
			w.Violate("doubt never deletes: the load balancer of %s was deleted, and the Service never was", owner)
		}
	case *ec2.AuthorizeSecurityGroupIngressInput:
		for _, permission := range input.IpPermissions {
			for _, block := range permission.IpRanges {
				if prefix, _ := netip.ParsePrefix(aws.ToString(block.CidrIp)); !wish.open && !slices.Contains(wish.ranges, prefix) {
					w.Violate("doubt never exposes: %s was opened to %s, which it never listed", owner, prefix)
				}
			}
		}
	}
}
