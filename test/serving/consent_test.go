package serving

import (
	"context"
	"maps"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/test/harness"
)

const consentTag = "nlbsync.dev/allow/" + harness.Cluster

// lendGroup starts a world with someone else's target group, whose owner consents.
func lendGroup(t *testing.T, o options) (w *world, arn string) {
	w = newWorld(t, o)
	w.customised = true
	w.Scale("legacy", 1)
	return w, w.addTargetGroup("legacy")
}

// retagGroup replaces the consent tag with these tags.
func (w *world) retagGroup(arn string, tags map[string]string) {
	w.Foreign(func() {
		owner := cloud.Clients{ELB: w.ELB}
		w.Must(owner.RemoveTags(context.Background(), arn, []string{consentTag}))
		w.Must(owner.SetTags(context.Background(), arn, tags))
	})
}

func (w *world) hasEvent(reason string) bool {
	for _, event := range w.Kube.Events(harness.Key(web)) {
		if event.Reason == reason {
			return true
		}
	}
	return false
}

func TestAnothersGroupNeedsConsent(t *testing.T) {
	for name, test := range map[string]struct {
		tags            map[string]string
		listed, allowed bool
	}{
		"no tag":                {},
		"an empty tag":          {tags: map[string]string{consentTag: ""}},
		"other namespaces":      {tags: map[string]string{consentTag: "shop defaults my-default all"}},
		"another cluster":       {tags: map[string]string{consentTag + "-2": "_all"}},
		"one of the namespaces": {tags: map[string]string{consentTag: "shop  default"}, allowed: true},
		"all namespaces":        {tags: map[string]string{consentTag: "_all"}, allowed: true},
		"the stack's list":      {listed: true, allowed: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, arn := lendGroup(t, options{})
			if w.retagGroup(arn, test.tags); test.listed {
				w.Config.Guardrails.TargetGroupARNs = []string{arn}
			}
			asks := ip(withOwnGroup(0, arn, 1))
			asks["scheme"] = "internet-facing"
			w.submit(asks)
			if !test.allowed {
				w.refuses("ConsentRequired", arn, consentTag, `"default"`, "guardrails.targetGroupARNs")
				w.retagGroup(arn, map[string]string{consentTag: "default"})
			}
			w.recovers()
			same(w, "reached", w.reached(80), w.addresses("legacy")...)
			w.mustLackEvent("ConsentMissing")
			w.MustLeaveNothing()
		})
	}
}

func TestAServiceCannotGiveItselfConsent(t *testing.T) {
	for _, key := range []string{consentTag, strings.ToUpper(consentTag)} {
		w := newWorld(t, options{})
		w.submit(annotations{"additional-resource-tags": key + "=_all"})
		w.refuses("InvalidSpec", "reserved")
		w.Config.Guardrails.DefaultTags = map[string]string{key: "_all"}
		w.try(annotations{"additional-resource-tags": ""})
		w.refuses("GuardrailRefused", "reserved")
	}
}

func TestAConsentTagOnOurOwnGroupIsLeftAlone(t *testing.T) {
	w := serve(t, annotations{"additional-resource-tags": "team=a"})
	w.customised = true
	w.Must(cloud.Clients{ELB: w.ELB}.SetTags(context.Background(), w.group(80).ARN, map[string]string{consentTag: "shop"}))
	w.change(annotations{"additional-resource-tags": ""})
	has(w, w.group(80).Tags, consentTag+"=shop", "team=")
}

func TestWithoutConsentAListenerKeepsServingAndGainsNothing(t *testing.T) {
	for name, test := range map[string]struct {
		start  annotations
		weight int
		edit   func(w *world, arn string)
		says   string
	}{
		"another port": {nil, 1, func(w *world, arn string) {
			w.try(annotations{"/actions.TCP-81": withOwnGroup(0, arn, 1)["/actions.TCP-80"]},
				ports(tcp(80, 8080), tcp(81, 8080)))
		}, "no new listener"},
		"a weight above 0": {nil, 0, func(w *world, arn string) { w.try(withOwnGroup(1, arn, 1)) }, "weight must stay 0"},
		"wider ranges":     {nil, 1, func(w *world, _ string) { w.try(annotations{sourceRanges: ""}) }, "no further clients"},
		"wider ranges without security groups": {annotations{"disable-nlb-sg": "true"}, 1,
			func(w *world, _ string) { w.try(annotations{sourceRanges: "0.0.0.0/0"}) }, "no further clients"},
		"IPv6 clients": {nil, 1, func(w *world, _ string) { w.try(annotations{"ip-address-type": "dualstack"}) },
			"no further clients"},
		"the internet gateway": {annotations{"ip-address-type": "dualstack"}, 1, func(w *world, _ string) {
			w.try(annotations{"attributes": "ipv6.deny_all_igw_traffic=false"})
		}, "no further clients"},
		"unchecked PrivateLink": {nil, 1, func(w *world, _ string) {
			w.try(annotations{"inbound-sg-rules-on-private-link-traffic": "off"})
		}, "no further clients"},
		"going public": {nil, 1, func(w *world, _ string) { w.replace() }, "cannot share"},
		"wider ranges during a switch that stalls": {nil, 1, func(w *world, _ string) {
			w.try(annotations{"/actions.TCP-80": "", sourceRanges: ""}, deadPort)
		}, "still forwards"},
		"wider ranges on a replaced balancer": {nil, 1, func(w *world, _ string) {
			w.try(annotations{"/actions.TCP-80": "", sourceRanges: "0.0.0.0/0", "name": "next", allowReplacement: "true"})
		}, "still forwards"},
		"going public on another port": {nil, 1, func(w *world, arn string) {
			w.replace()
			w.try(annotations{"/actions.TCP-80": "", "/actions.TCP-81": withOwnGroup(0, arn, 1)["/actions.TCP-80"]},
				ports(tcp(81, 8080)))
		}, "no new listener"},
	} {
		t.Run(name, func(t *testing.T) {
			w, arn := lendGroup(t, options{Sweep: true})
			asks := ip(withOwnGroup(1, arn, test.weight))
			asks[sourceRanges] = "10.0.0.0/8"
			maps.Copy(asks, test.start)
			w.create(asks)
			reached := w.reached(80)
			w.retagGroup(arn, nil)
			w.await("the sweep's warning", func() bool { return w.hasEvent("ConsentMissing") })
			w.MustHaveEvent(web, "ConsentMissing", arn, consentTag)
			w.change(annotations{"healthcheck-interval": "20", sourceRanges: "10.0.0.0/9"})

			before := w.Writes()
			test.edit(w, arn)
			w.Settle()
			if ready := w.Ready(web); ready.Status != "False" || !strings.Contains(ready.Message, test.says) {
				t.Fatalf("the Service says %+v", ready)
			}
			equal(w, "writes", w.Writes()-before, 0)
			same(w, "reached", w.reached(80), reached...)
		})
	}
}

func TestAListenerWithoutConsentOutlivesTheTable(t *testing.T) {
	w, arn := lendGroup(t, options{Sweep: true})
	w.create(ip(withOwnGroup(0, arn, 1)))
	w.retagGroup(arn, nil)
	w.Messages.EmptyTable()
	w.converge()
	w.MustHaveEvent(web, "ConsentMissing")
	same(w, "reached", w.reached(80), w.addresses("legacy")...)
}

func TestAnotherClustersSharedGroupCannotBeNamed(t *testing.T) {
	w := newWorld(t, options{})
	w.Foreign(func() {
		call(w, w.EC2.CreateSecurityGroup, &ec2.CreateSecurityGroupInput{
			GroupName: new("theirs"), Description: new("theirs"), VpcId: &w.Network.VPCID,
			TagSpecifications: cloud.EC2TagSpecs(ec2types.ResourceTypeSecurityGroup, map[string]string{
				names.TagCluster: "other",
			}),
		})
	})
	w.submit(annotations{"security-groups": "theirs"})
	w.refuses("InvalidSpec", "another cluster's nodes")
}
