package awssim_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

// unsureSwitches gives, for each switch, what a caller sees with it off and on.
var unsureSwitches = map[string]struct {
	off, on string
	try     func(w *world) string
}{
	"RepeatIgnoresHealthCheck": {"DuplicateTargetGroupName", ok, func(w *world) string {
		in := w.groupInput()
		group := must(w.elb.CreateTargetGroup(ctx, in)).TargetGroups[0].TargetGroupArn
		must(w.elb.ModifyTargetGroup(ctx, &elb.ModifyTargetGroupInput{TargetGroupArn: group, HealthCheckPort: new("9000")}))
		return code(w.elb.CreateTargetGroup(ctx, in))
	}},
	"DeleteAbsentGroupFails": {ok, "TargetGroupNotFound", func(w *world) string {
		return w.deleteGroup(absent(w.group()))
	}},
	"RemoveTagsTakesSeveral": {invalid, ok, func(w *world) string {
		return code(w.elb.RemoveTags(ctx, &elb.RemoveTagsInput{
			ResourceArns: []string{*w.lb(), *w.group()}, TagKeys: []string{"k"},
		}))
	}},
	"DescribeSkipsAbsent": {"LoadBalancerNotFound,TargetGroupNotFound,InvalidGroup.NotFound,TargetGroupNotFound",
		",,,TargetGroupNotFound", func(w *world) string {
			name, group := w.describeLB(w.lb()).LoadBalancerName, w.group()
			return strings.Join([]string{
				code(w.elb.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{Names: []string{*name, "absent"}})),
				code(w.elb.DescribeTargetGroups(ctx, &elb.DescribeTargetGroupsInput{
					TargetGroupArns: []string{*group, *absent(group)},
				})),
				code(w.ec2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{
					GroupIds: []string{w.NodeSecurityGroup, "sg-0"},
				})),
				code(w.elb.DescribeTargetGroups(ctx, &elb.DescribeTargetGroupsInput{Names: []string{"absent"}})),
			}, ",")
		}},
	"CrossVPCGroupsAllowed": {misconfigured, ok, func(w *world) string {
		return w.tryListen(w.lb(), "TCP", 80, w.group(func(in *groupInput) { in.VpcId, _ = w.otherVPC() }))
	}},
	"ListedDefaultStays": {ok, "OperationNotPermitted", func(w *world) string {
		listener, list := w.listen(w.lb(), "TLS", 443, w.group()), certificates(certificate)
		must(w.elb.AddListenerCertificates(ctx, &elb.AddListenerCertificatesInput{ListenerArn: listener, Certificates: list}))
		return code(w.elb.RemoveListenerCertificates(ctx, &elb.RemoveListenerCertificatesInput{
			ListenerArn: listener, Certificates: list,
		}))
	}},
	"CapacityNeedsActive": {ok, misconfigured, func(w *world) string {
		return code(w.elb.ModifyCapacityReservation(ctx, &elb.ModifyCapacityReservationInput{
			LoadBalancerArn: w.lb(), ResetCapacityReservation: new(true),
		}))
	}},
	"WeightZeroUnused": {"healthy", "unused Target.NotInUse", func(w *world) string {
		serving, idle := w.group(), w.group()
		w.is(w.register(idle, targets("10.0.64.9")...), ok)
		w.is(w.reroute(w.listen(w.lb(), "TCP", 80, serving), forward([]*string{serving, idle}, 1, 0)), ok)
		w.is(w.deleteGroup(idle), "ResourceInUse")
		return w.health(idle)
	}},
	"DrainingCounts": {",,", "TooManyTargets,,", func(w *world) string {
		group, first, second := w.group(), targets("10.0.64.9"), targets("10.0.64.10")
		w.is([]string{w.register(group, first...), w.deregister(group, first...)}, []string{ok, ok})
		atOnce := w.register(group, second...)
		w.advance(time.Minute)
		return strings.Join([]string{atOnce, w.register(group, second...), w.register(group, second...)}, ",")
	}},
	"DrainingKeepsServerID": {"0x0000000000000002", "0x0000000000000001", func(w *world) string {
		group, pod := w.group(speaking("QUIC")), targets("10.0.64.9")
		pod[0].QuicServerId = new("0x0000000000000001")
		w.is([]string{w.register(group, pod...), w.deregister(group, pod...)}, []string{ok, ok})
		pod[0].QuicServerId = new("0x0000000000000002")
		w.is(w.register(group, pod...), ok)
		return w.sim.Snapshot().TargetGroups[0].Targets[0].QUICServerID
	}},
	"WeightZeroSparesDNS": {"abc", "a", func(w *world) string {
		lb, listener, serving := w.servingInOneZone()
		w.is(w.reroute(listener, forward([]*string{serving, w.group()}, 1, 0)), ok)
		return w.zonesInDNS(lb)
	}},
	"TimeoutMustBeBelowInterval": {ok, invalid, func(w *world) string {
		return code(w.elb.ModifyTargetGroup(ctx, &elb.ModifyTargetGroupInput{
			TargetGroupArn: w.group(), HealthCheckIntervalSeconds: new(int32(10)),
		}))
	}},
	"AuthorizeHalfApplies": {"1 rules", "2 rules", func(w *world) string {
		w.is(w.authorize(w.NodeSecurityGroup, allow("tcp", 80, "10.2.0.0/16")), ok)
		w.is(w.authorize(w.NodeSecurityGroup, allow("tcp", 80, "10.1.0.0/16", "10.2.0.0/16", "10.3.0.0/16")),
			"InvalidPermission.Duplicate")
		return fmt.Sprint(len(w.rulesOf(w.NodeSecurityGroup)), " rules")
	}},
	"AbsentResourceSkipsIAM": {"1 decisions", "0 decisions", func(w *world) string {
		gone := absent(w.lb())
		return fmt.Sprint(len(w.accessOf(func() { w.deleteLB(gone) })), " decisions")
	}},
	"ThrottlingException": {"Throttling", "ThrottlingException", func(w *world) string {
		w.sim.SetThrottle(true)
		for range 10 {
			w.lb()
		}
		return code(w.elb.CreateLoadBalancer(ctx, w.lbInput()))
	}},
}

func TestBothAnswersOfEveryUnsureSwitch(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[awssim.Unsure]()) {
		if field.Type.Kind() != reflect.Bool {
			continue
		}
		for _, on := range []bool{false, true} {
			t.Run(fmt.Sprint(field.Name, "=", on), func(t *testing.T) {
				c, covered := unsureSwitches[field.Name]
				if !covered {
					t.Fatal("the switch has no test")
				}
				var opts awssim.Options
				if field.Name == "CapacityNeedsActive" {
					opts.Delays.Provisioning = time.Minute
				}
				if strings.HasPrefix(field.Name, "Draining") {
					opts.Delays.MaxDraining, opts.Quotas.TargetsPerGroup = time.Minute, 1
				}
				reflect.ValueOf(&opts.Unsure).Elem().FieldByIndex(field.Index).SetBool(on)
				w := newWorld(t, opts)
				w.is(c.try(w), pick(on, c.on, c.off))
			})
		}
	}
}

func TestTagsOnAnIdempotentRepeat(t *testing.T) {
	for mode, want := range map[awssim.RepeatTags][]string{
		awssim.RepeatTagsIgnored:  {ok, "first"},
		awssim.RepeatTagsApplied:  {ok, "second"},
		awssim.RepeatTagsCompared: {"DuplicateTargetGroupName", "first"},
	} {
		w := newWorld(t, awssim.Options{Unsure: awssim.Unsure{RepeatTags: mode}})
		in := w.groupInput(func(in *groupInput) { in.Tags = tags("owner", "first") })
		group := must(w.elb.CreateTargetGroup(ctx, in)).TargetGroups[0].TargetGroupArn
		w.is(code(w.elb.CreateTargetGroup(ctx, in)), ok)
		in.Tags = tags("owner", "second")
		w.is([]string{code(w.elb.CreateTargetGroup(ctx, in)), w.tagsOf(group)["owner"]}, want)
	}
}

func TestGroupsPerAction(t *testing.T) {
	for setting, most := range map[int]int{0: 5, 1: 1} {
		w := newWorld(t, awssim.Options{Unsure: awssim.Unsure{GroupsPerAction: setting}})
		lb, groups := w.lb(), numbered(most+1, func(int) *string { return w.group() })
		w.is([]string{w.tryListen(lb, "TCP", 80, groups...), w.tryListen(lb, "TCP", 80, groups[:most]...)}, []string{
			invalid, ok,
		})
	}
}
