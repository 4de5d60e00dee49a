package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

// nodeIn names a node of that zone, by number.
func nodeIn(w *World, zone int) (name string) {
	for _, name = range w.NodeNames() {
		if w.Node(name).Zone == w.Network.Zones[zone].Name {
			break
		}
	}
	return name
}

// servingFromFirstZone starts a Service in three zones whose only pod is in the first.
func servingFromFirstZone(t *testing.T, annotations Annotations) *World {
	w := guarded(t, Options{})
	w.AddPod(Pod{App: "web", Node: nodeIn(w, 0)})
	service := NewService("web", annotations, TCP(80, 8080))
	service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	w.Apply(service)
	w.Settle()
	return w
}

func mustBeInZones(t *testing.T, w *World, count int) {
	t.Helper()
	if subnets := w.Balancer("web").Subnets; len(subnets) != count || len(w.Paths("web", 80, "tcp")) == 0 ||
		len(w.Excused) > 0 {
		t.Fatalf("want %d zones and a path; got %v, paths %v, exceptions %v", count, subnets,
			w.Paths("web", 80, "tcp"), w.Excused)
	}
}

func TestAZoneWithEveryHealthyTargetStaysUntilAnotherHasOne(t *testing.T) {
	for _, annotations := range []Annotations{nil, ip} {
		w := servingFromFirstZone(t, annotations)
		w.Edit("web", func(service *corev1.Service) { w.PlaceIn(service, 1, 2) })
		w.Settle()
		w.MustSay("web", "NewTargetsUnhealthy", "stays in us-east-1a", "port 80")
		mustBeInZones(t, w, 3)
		w.AddPod(Pod{App: "web", Node: nodeIn(w, 1)})
		w.Run(time.Minute)
		w.MustBeReady("web")
		mustBeInZones(t, w, 2)
		w.Finish()
	}
}

func TestAZoneStaysForAGroupThatIsTakingOver(t *testing.T) {
	w := guarded(t, Options{})
	for zone, app := range Apps {
		w.AddPod(Pod{App: app, Node: nodeIn(w, zone)})
		w.Apply(NewBackend(app, TCP(80, 8080)))
	}
	w.Apply(NewService("web", Annotations{"nlb-target-type": "ip", "/actions.TCP-80": Weights(0, 100, 0)}, TCP(80, 8080)))
	w.Settle()
	// Blue's pod alone would allow the first zone alone, but green is healthy and takes over at once.
	w.Edit("web", func(service *corev1.Service) {
		SetAnnotations(service, Annotations{"/actions.TCP-80": Weights(0, 0, 100)})
		w.PlaceIn(service, 0)
	})
	w.Settle()
	w.MustSay("web", "NewTargetsUnhealthy", "stays in us-east-1b")
	mustBeInZones(t, w, 3)
}

func TestAHeldTargetIsNoReasonToLeaveAZone(t *testing.T) {
	w := servingFromFirstZone(t, ip)
	w.AddPod(Pod{App: "next", Node: nodeIn(w, 1)})
	w.Edit("web", func(service *corev1.Service) { service.Spec.Selector["app"] = "next" })
	w.Run(time.Second)
	w.Edit("web", func(service *corev1.Service) { w.PlaceIn(service, 0) })
	// The old target in the first zone outlasts the new one's first checks.
	w.Chaos.At = func(call simcall.Call) Fault {
		if call.Action == "DeregisterTargets" {
			return Throttle
		}
		return NoFault
	}
	w.Run(time.Minute)
	w.Chaos.At = nil
	w.Run(20 * time.Minute)
	w.MustSay("web", "NewTargetsUnhealthy", "stays in us-east-1b")
	mustBeInZones(t, w, 3)
}

// usersGroup makes a target group whose only target is an instance in the first zone, and no node.
func usersGroup(w *World) (arn *string) {
	node := w.AddNodeIn("outsider", w.Network.Zones[0].PrivateSubnet)
	w.Kube.DeleteNode(node.Name)
	w.Foreign(func() {
		arn = spareGroup(w, map[string]string{"nlbsync.dev/allow/" + Cluster: Namespace})
		w.Must(cloud.Send(background, w.ELB.RegisterTargets, &elb.RegisterTargetsInput{
			TargetGroupArn: arn, Targets: Described([]awssim.Target{{ID: node.ID, Port: 10256}}),
		}))
		w.Must(cloud.Send(background, w.EC2.AuthorizeSecurityGroupIngress, &ec2.AuthorizeSecurityGroupIngressInput{
			GroupId: &w.Network.NodeSecurityGroup, IpProtocol: new("-1"), CidrIp: new("10.0.0.0/8"),
		}))
	})
	return arn
}

func TestAZoneStaysForTargetsThatAreNotOurs(t *testing.T) {
	for port, use := range map[string]func(w *World, group *string){
		"port 80": func(w *World, group *string) {
			w.Annotate("web", Annotations{"/actions.TCP-80": fmt.Sprintf(
				`{"type":"forward","forwardConfig":{"baseServiceWeight":0,"targetGroups":[{"targetGroupARN":%q,"weight":1}]}}`,
				*group)})
		},
		"port 81": func(w *World, group *string) { w.Foreign(func() { listenByHand(w, 81, group) }) },
	} {
		w := serving(t, Options{}, nil)
		use(w, usersGroup(w))
		w.Settle()
		w.Edit("web", func(service *corev1.Service) { w.PlaceIn(service, 1, 2) })
		w.Settle()
		w.MustSay("web", "NewTargetsUnhealthy", "stays in us-east-1a", port)
		mustBeInZones(t, w, 3)
	}
}

func TestAZoneIsLeftWhilePodsKeepChanging(t *testing.T) {
	delays := ShortDelays()
	delays.TargetHealth = 90 * time.Second
	w := serving(t, Options{AWS: awssim.Options{Delays: delays}}, ip)
	for range 3 {
		w.AddPod(Pod{App: "web", Node: nodeIn(w, 1)})
	}
	w.Run(2 * time.Minute)
	for round := range 5 {
		newest := w.AddPod(Pod{App: "web", Node: nodeIn(w, 1)})
		if w.Run(5 * time.Second); round == 0 {
			w.Edit("web", func(service *corev1.Service) { w.PlaceIn(service, 1, 2) })
		}
		w.Run(time.Minute)
		w.AddPod(Pod{App: "web", Node: newest.Node})
		w.RemovePod(newest.Name)
	}
	mustBeInZones(t, w, 2)
}

func TestAZoneStaysUntilANewHealthCheckHasSpoken(t *testing.T) {
	for name, mishap := range map[string]func(*World) Fault{
		"no fault":   func(*World) Fault { return NoFault },
		"reply lost": func(*World) Fault { return LoseReply },
		"killed":     func(*World) Fault { return KillAfter },
		"table lost": func(w *World) Fault { w.Messages.EmptyTable(); return KillAfter },
	} {
		t.Run(name, func(t *testing.T) {
			w := guarded(t, Options{Sweep: true, AWS: awssim.Options{SlowVerdicts: true}})
			w.AddPod(Pod{App: "web", Node: nodeIn(w, 0)})
			w.Apply(NewService("web", Annotations{"healthcheck-interval": "60", "healthcheck-unhealthy-threshold": "8"},
				TCP(80, 8080)))
			w.Settle()
			w.Chaos.At = func(call simcall.Call) Fault {
				if call.Action == "ModifyTargetGroup" {
					return mishap(w)
				}
				return NoFault
			}
			w.Edit("web", func(service *corev1.Service) {
				w.PlaceIn(service, 1, 2)
				service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
			})
			w.Settle()
			w.MustSay("web", "NewTargetsUnhealthy", "stays in us-east-1a")
			mustBeInZones(t, w, 3)
		})
	}
}

func TestOldNodesAreHeldUntilANewHealthCheckHasSpoken(t *testing.T) {
	w := guarded(t, Options{AWS: awssim.Options{SlowVerdicts: true}})
	w.AddPod(Pod{App: "web", Node: nodeIn(w, 0)})
	w.Apply(NewService("web", nil, TCP(80, 8080)))
	w.Settle()
	w.Edit("web", func(service *corev1.Service) {
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	})
	w.Run(5 * time.Second)
	w.Annotate("web", Annotations{"target-node-labels": corev1.LabelTopologyZone + "=us-east-1b"})
	w.Run(5 * time.Minute)
	mustBeInZones(t, w, 3)
}

func TestAStaleReadIsNoReasonToSwitchToAPodInAnotherZone(t *testing.T) {
	for seed := range uint64(staleSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := New(t, Options{Seed: seed, AWS: lagging})
			w.Run(lagging.StaleReads)
			w.AddPod(Pod{App: "web", Node: nodeIn(w, 0)})
			service := NewService("web", Annotations{"ssl-cert": Certificate(1)}, TCP(80, 8080))
			w.PlaceIn(service, 0)
			w.Apply(service)
			w.Settle()
			w.Edit("web", func(service *corev1.Service) {
				SetAnnotations(service, Annotations{"nlb-target-type": "ip", "backend-protocol": "ssl"})
				service.Spec.Selector["app"] = "next"
			})
			w.Settle()
			w.MustSay("web", "NewTargetsUnhealthy", "there are none")
			// Pods come, but only in a zone that the NLB lacks.
			for range 3 {
				w.AddPod(Pod{App: "next", Node: nodeIn(w, 1)})
				w.Run(25 * time.Second)
			}
			w.Settle()
			if len(w.Paths("web", 80, "tcp")) == 0 {
				t.Errorf("the port is down for good; excuses %v; Ready says %+v", w.Excused, w.Ready("web"))
			}
		})
	}
}

// A read from before a zone was left shows its targets as healthy, although they start their checks anew.
func TestTargetsInAZoneThatHasJustReturnedTakeOverFromNoOne(t *testing.T) {
	for seed := range uint64(4 * staleSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := New(t, Options{Seed: seed, AWS: lagging})
			w.Run(lagging.StaleReads)
			w.Scale("web", 2)
			w.Apply(NewService("web", nil, TCP(80, 8080)))
			w.Settle()
			w.Edit("web", func(service *corev1.Service) { w.PlaceIn(service, 0) })
			w.Run(12 * time.Second) // AWS takes the zone back once its interface has gone
			w.Edit("web", func(service *corev1.Service) {
				w.PlaceIn(service, 0, 1, 2)
				SetAnnotations(service, Annotations{"target-node-labels": corev1.LabelTopologyZone + "=us-east-1b"})
			})
			w.Finish()
			w.MustNeedNoException()
		})
	}
}
