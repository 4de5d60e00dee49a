package serving

import (
	"fmt"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/test/harness"
)

const refused = "GuardrailRefused"

func (w *world) awaitReason(reason string) {
	w.t.Helper()
	w.await(reason, func() bool { return w.Ready(web).Reason == reason })
}

// Each guardrail refuses a new Service before any write, lets it through once
// lifted, and is reported on the live Service, which keeps serving, when it returns.
func TestGuardrailsAreEnforcedAndFollowTheStack(t *testing.T) {
	type rails = config.Guardrails
	tests := map[string]func(w *world) (asks annotations, forbids rails, phrase string){
		"internet-facing": func(*world) (annotations, rails, string) {
			return annotations{"scheme": "internet-facing"}, rails{InternetFacingNamespaces: []string{"edge"}},
				"internetFacingNamespaces"
		},
		"the older spelling of internet-facing": func(*world) (annotations, rails, string) {
			return annotations{"internal": "false"}, rails{InternetFacingNamespaces: []string{}}, "internetFacingNamespaces"
		},
		"IPv6 through the gateway": func(*world) (annotations, rails, string) {
			return annotations{"ip-address-type": "dualstack", "attributes": "ipv6.deny_all_igw_traffic=false"},
				rails{InternetFacingNamespaces: []string{}}, "deny_all_igw_traffic"
		},
		"subnets by name": func(w *world) (annotations, rails, string) {
			return annotations{"subnets": "test-public-us-east-1a"}, rails{Subnets: w.privateSubnets()}, "test-public-us-east-1a"
		},
		"security groups by name": func(w *world) (annotations, rails, string) {
			w.admit(w.addSecurityGroup("open"), "0.0.0.0/0")
			return annotations{"security-groups": "open", manageRules: "true"},
				rails{SecurityGroups: []string{w.addSecurityGroup("vetted")}}, `"open"`
		},
		"target groups": func(w *world) (annotations, rails, string) {
			return withOwnGroup(1, w.addTargetGroup("legacy"), 0), rails{TargetGroupARNs: []string{}}, "targetGroupARNs"
		},
		"source ranges": func(*world) (annotations, rails, string) {
			return annotations{sourceRanges: "10.0.0.0/7"}, rails{SourceRanges: []string{"10.0.0.0/8"}}, "10.0.0.0/7"
		},
		"the open default": func(*world) (annotations, rails, string) {
			return nil, rails{SourceRanges: []string{"10.0.0.0/8"}}, "0.0.0.0/0"
		},
		"no security group": func(*world) (annotations, rails, string) {
			return annotations{sourceRanges: "10.0.0.0/8", "disable-nlb-sg": "true"},
				rails{SourceRanges: []string{"10.0.0.0/8"}}, "disable-nlb-sg"
		},
		"required tags": func(*world) (annotations, rails, string) {
			return nil, rails{RequiredTags: []string{"team"}}, "team"
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{Sweep: true})
			asks, forbids, phrase := test(w)
			w.Config.Guardrails = forbids
			w.submit(asks)
			w.refuses(refused, phrase)
			w.Config.Guardrails = rails{}
			w.recovers()
			w.Config.Guardrails = forbids
			w.awaitReason(refused)
			w.refuses(refused, phrase)
			w.mustServe(80)
			w.MustLeaveNothing()
		})
	}
}

func TestRemovingTheSchemeDoesNotSlipPastTheGuardrail(t *testing.T) {
	w := serve(t, annotations{"scheme": "internet-facing"})
	w.Config.Guardrails.InternetFacingNamespaces = []string{}
	w.try(annotations{"scheme": ""}, ports(tcp(80, 8080), tcp(22, 2222)))
	w.refuses("ReplacementRequired", "still public")
	w.try(annotations{"scheme": "internal", allowReplacement: "true"})
	w.converge()
	equal(w, "scheme", w.nlb().Scheme, "internal")
}

func TestDiscoveryStaysWithinTheAllowedSubnets(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	private := w.privateSubnets()
	w.Config.Guardrails.Subnets = private[:2]
	w.create(nil)
	equal(w, "subnets", w.subnets(), private[:2])
	w.Config.Guardrails.Subnets = private[1:]
	w.awaitReason(refused)
	w.refuses(refused, private[0])
	w.change(annotations{"subnets": list(private[1:]...)})
	equal(w, "subnets", w.subnets(), private[1:])
}

func TestARefusedReplacementDoesNotSlipPastTheSubnetGuardrail(t *testing.T) {
	w := serve(t, nil)
	w.Config.Guardrails.Subnets = w.publicSubnets()
	w.try(annotations{"name": "other"}, ports(tcp(80, 8080), tcp(22, 2222)))
	w.Settle()
	equal(w, "listeners", len(w.nlb().Listeners), 1)
}

func TestDefaultTagsWinAndFollowTheStack(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.Config.Guardrails = config.Guardrails{
		DefaultTags: map[string]string{"cost": "shared", "org": "acme"}, RequiredTags: []string{"org"},
	}
	w.create(annotations{"additional-resource-tags": "cost=mine,team=a"})
	has(w, w.nlb().Tags, "cost=shared", "org=acme", "team=a")
	w.Config.Guardrails = config.Guardrails{DefaultTags: map[string]string{"env": "prod"}}
	w.await("the new tag", func() bool { return w.nlb().Tags["env"] == "prod" })
	w.converge()
	for _, tags := range []map[string]string{
		w.nlb().Tags, w.listener(80).Tags, w.group(80).Tags, w.Owned(web).SecurityGroups[0].Tags,
	} {
		has(w, tags, "cost=mine", "org=", "env=prod")
	}
}

func TestTheCapHoldsAndIsReachedUnderConcurrentCreation(t *testing.T) {
	for seed := range uint64(8) {
		w := &world{t: t, World: harness.New(t, options{Seed: seed, Configure: func(c *config.Config) {
			c.Guardrails.MaxLoadBalancers = 3
		}})}
		w.Chaos.Stall = 0.1 * float64(seed%2)
		for i := range 10 {
			w.Apply(harness.NewService(fmt.Sprint("s", i), nil, tcp(80, 8080)))
		}
		count := func() int { return len(w.AWS.Snapshot().LoadBalancers) }
		equal(w, "the cap was passed", w.RunUntil(time.Minute, func() bool { return count() > 3 }), false)
		w.Chaos.Stall = 0
		w.Settle()
		equal(w, "balancers", count(), 3)
		for i := range 10 {
			if name := fmt.Sprint("s", i); w.Hostname(name) == "" {
				w.MustSay(name, refused, "maxLoadBalancers")
			} else {
				w.Delete(name)
			}
		}
		w.Run(8 * time.Minute)
		equal(w, "balancers, after the first three left", count(), 3)
		w.MustLeaveNothing()
	}
}

func TestAServiceThatAWSRefusesTakesNoPlaceUnderTheCap(t *testing.T) {
	w := newWorld(t, options{})
	w.Config.Guardrails.MaxLoadBalancers = 1
	w.Apply(harness.NewService("broken",
		annotations{"scheme": "internet-facing", "subnets": w.publicSubnets()[0],
			"eip-allocations": "eipalloc-0123456789abcdef0"}, tcp(80, 8080)))
	w.Run(10 * time.Second)
	w.submit(nil)
	w.Run(25 * time.Second)
	w.MustBeReady(web)
}

func TestAtTheCapEditsGoOnAndReplacementWaits(t *testing.T) {
	w := newWorld(t, options{})
	w.Config.Guardrails.MaxLoadBalancers = 1
	w.create(ip(nil))
	w.change(nil, targetPort("8081"))
	w.replace()
	w.refuses(refused, "maxLoadBalancers")
	w.Config.Guardrails.MaxLoadBalancers = 2
	w.recovers()
}

func TestThePauseSwitchStopsEveryWrite(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.Apply(harness.NewService("old", nil, tcp(80, 8080)))
	w.create(nil)
	w.Config.Guardrails.Paused = true
	before := w.Writes()
	w.AddNode()
	w.Delete("old")
	w.Apply(harness.NewService("new", nil, tcp(80, 8080)))
	w.try(annotations{"additional-resource-tags": "a=1", sourceRanges: "10.0.0.0/8"})
	w.Run(30 * time.Minute)
	equal(w, "writes", w.Writes(), before)
	for _, name := range []string{web, "old", "new"} {
		w.MustSay(name, "Paused", "stack")
	}
	w.Config.Guardrails.Paused = false
	w.Run(6 * time.Minute)
	w.MustBeReady(web, "new")
	w.Finish()
}
