package serving

import (
	"net/netip"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

const (
	overlap    = "nlbsync.dev/replacement-overlap"
	protection = "deletion_protection.enabled"
)

// replace asks for a new NLB, and returns the old hostname.
func (w *world) replace() string {
	w.try(annotations{"scheme": "internet-facing", allowReplacement: "true", overlap: "10m"})
	return w.Hostname(web)
}

func (w *world) awaitHandOver(old string) {
	w.t.Helper()
	w.await("the new hostname", func() bool { return w.Hostname(web) != old })
	w.mustServe(80)
}

func (w *world) balancers() int { return len(w.Owned(web).LoadBalancers) }

func TestReplacementIsRefusedAndTheRestIsServed(t *testing.T) {
	w := serve(t, ip(annotations{"scheme": "internal"}))
	w.try(annotations{"scheme": "internet-facing", "proxy-protocol": "*"}, ports(tcp(80, 8080), tcp(81, 8081)))
	w.Scale(web, 4)
	w.says("ReplacementRequired", "scheme", allowReplacement)
	equal(w, "scheme", w.nlb().Scheme, "internal")
	has(w, w.group(80).Attributes, proxy+"=true")
	same(w, "reached", w.reached(81), w.addresses(web)...)
	w.change(annotations{"scheme": "internal"})
	w.MustLeaveNothing()
}

func TestAPublicBalancerThatShouldBeInternalOpensNoNewPort(t *testing.T) {
	w := serve(t, ip(annotations{"scheme": "internet-facing"}))
	w.try(annotations{"scheme": "internal"}, ports(tcp(80, 8080), tcp(22, 2222)))
	w.refuses("ReplacementRequired", "as it was")
	w.Scale(web, 4)
	w.Settle()
	same(w, "reached", w.reached(80), w.addresses(web)...)
}

func TestReplacementIsBuiltBesideTheOldAndOverlaps(t *testing.T) {
	w := newWorld(t, options{AWS: awssim.Options{Delays: awssim.RealisticDelays()}})
	w.customised = true
	w.create(ip(nil))
	oldGroup, old := w.group(80).ARN, w.replace()
	w.awaitMessage("is being provisioned")
	w.awaitHandOver(old)
	w.Scale(web, 4)
	w.Run(9 * time.Minute)
	w.MustBeReady(web)
	for _, group := range w.Owned(web).TargetGroups {
		if group.ARN == oldGroup {
			oldGroup = ""
			equal(w, "the old balancer's targets", len(group.Targets), 4)
		}
	}
	equal(w, "the old group was found", oldGroup, "")
	w.Run(2 * time.Minute)
	equal(w, "scheme", w.nlb().Scheme, "internet-facing")
	w.MustLeaveNothing()
}

func TestSecurityGroupsComeAndGoByReplacement(t *testing.T) {
	w := serve(t, annotations{allowReplacement: "true"})
	for _, step := range []struct {
		groupless string
		groups    int
	}{{"true", 0}, {"", 2}} {
		w.try(annotations{"disable-nlb-sg": step.groupless})
		w.converge()
		equal(w, "security groups", len(w.nlb().SecurityGroups), step.groups)
	}
	w.MustLeaveNothing()
}

func TestAReplacementThatCannotBeCreatedLeavesTheOld(t *testing.T) {
	w := serve(t, ip(annotations{"scheme": "internal"}))
	w.AWS.SetQuotas(awssim.Quotas{LoadBalancers: 1})
	old := w.replace()
	w.says("QuotaExceeded")
	w.Scale(web, 4)
	w.Run(time.Hour)
	equal(w, "hostname", w.Hostname(web), old)
	same(w, "reached", w.reached(80), w.addresses(web)...)
	w.change(annotations{"scheme": "internal"})
	w.MustLeaveNothing()
}

func TestAnUnhealthyReplacementNeverGetsTheHostname(t *testing.T) {
	w := serve(t, ip(nil))
	old := w.replace()
	w.try(nil, deadPort)
	w.says("NewTargetsUnhealthy", "hostname")
	equal(w, "hostname", w.Hostname(web), old)
	w.mustServe(80)
	w.MustLeaveNothing()
}

func TestFlippingBackKeepsTheFirstBalancer(t *testing.T) {
	for name, wait := range map[string]func(w *world, old string){
		"before the hand-over": func(w *world, _ string) {
			w.await("a second balancer", func() bool { return w.balancers() == 2 })
		},
		"during the overlap": func(w *world, old string) { w.awaitHandOver(old); w.Run(5 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, ip(nil))
			old := w.replace()
			wait(w, old)
			w.try(annotations{"scheme": "internal"})
			w.converge()
			equal(w, "hostname", w.Hostname(web), old)
			w.MustLeaveNothing()
		})
	}
}

func TestWithdrawingConsentAfterTheHandOverKeepsTheNewBalancer(t *testing.T) {
	w := serve(t, ip(nil))
	w.awaitHandOver(w.replace())
	w.change(annotations{allowReplacement: ""})
	equal(w, "scheme", w.nlb().Scheme, "internet-facing")
}

func TestAReplacementCannotShareItsCustomName(t *testing.T) {
	w := serve(t, annotations{"name": "shop"})
	w.replace()
	w.refuses("ReplacementRequired", `"shop"`, "name")
	w.try(annotations{"name": ""})
	w.converge()
}

func TestDeletionProtectionOutlastsTheOverlap(t *testing.T) {
	w := serve(t, ip(annotations{"attributes": protection + "=true"}))
	arn := w.nlb().ARN
	w.awaitHandOver(w.replace())
	w.Run(time.Hour)
	w.MustBeReady(web)
	w.MustHaveEvent(web, "DeletionProtected")
	equal(w, "balancers", w.balancers(), 2)
	w.setAttribute(arn, protection, "false")
	w.await("the old balancer's end", func() bool { return w.balancers() == 1 })
	has(w, w.nlb().Attributes, protection+"=true")
}

func TestTheOldBalancerStaysWhileTheForwarderIsCutOff(t *testing.T) {
	w := serve(t, ip(nil))
	old := w.replace()
	w.await("a second balancer", func() bool { return w.balancers() == 2 })
	w.StopForwarder()
	w.Run(time.Hour)
	equal(w, "hostname", w.Hostname(web), old)
	w.mustServe(80)
	w.RestartForwarder()
	w.awaitHandOver(old)
	w.Run(9 * time.Minute)
	equal(w, "balancers", w.balancers(), 2)
	w.converge()
}

func TestNarrowedRangesAlsoApplyToTheBalancerBeingReplaced(t *testing.T) {
	w := serve(t, ip(annotations{"scheme": "internet-facing"}))
	old, hostname := w.Owned(web).SecurityGroups[0].ID, w.Hostname(web)
	w.try(annotations{"scheme": "internal", allowReplacement: "true", overlap: "1h"})
	w.awaitHandOver(hostname)
	w.try(annotations{sourceRanges: "10.0.0.0/8"})
	w.Run(5 * time.Minute)
	same(w, "the old balancer's rules", w.Rules(old), "tcp 80-80 from 10.0.0.0/8")
}

func TestRangesMeantForAnInternalBalancerNeverWidenThePublicOne(t *testing.T) {
	w := serve(t, ip(annotations{"scheme": "internet-facing", sourceRanges: "10.0.200.0/24"}))
	old, hostname := w.Owned(web).SecurityGroups[0].ID, w.Hostname(web)
	w.try(annotations{"scheme": "internal", allowReplacement: "true", overlap: "1h", sourceRanges: "0.0.0.0/0"})
	w.awaitHandOver(hostname)
	w.Run(time.Minute)
	same(w, "the old balancer's rules", w.Rules(old), "tcp 80-80 from 10.0.200.0/24")
}

func TestTheNodesFollowTheRangesForAReplacedBalancerWithoutSecurityGroups(t *testing.T) {
	for name, c := range map[string]struct{ scheme, ranges, next, then, want string }{
		"internal":    {"internal", "", "internet-facing", "10.0.200.0/24", "10.0.200.0/24"},
		"public":      {"internet-facing", "", "internal", "10.0.200.0/24", "10.0.200.0/24"},
		"never wider": {"internet-facing", "10.0.200.0/24", "internal", "0.0.0.0/0", "10.0.200.0/24"},
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, annotations{"scheme": c.scheme, "disable-nlb-sg": "true", sourceRanges: c.ranges})
			old, hostname := w.nlb().ARN, w.Hostname(web)
			w.try(annotations{"scheme": c.next, "disable-nlb-sg": "", allowReplacement: "true", overlap: "1h"})
			w.awaitHandOver(hostname)
			w.try(annotations{sourceRanges: c.then})
			w.Run(5 * time.Minute)
			reaches := func(client netip.Addr) bool { return len(w.AWS.Paths(old, 80, "tcp", client)) > 0 }
			equal(w, "a listed client gets in", reaches(netip.MustParsePrefix(c.want).Addr().Next()), true)
			equal(w, "a stranger gets in", reaches(netip.MustParseAddr("10.0.201.9")), false)
		})
	}
}

func TestAReplacementCannotShareAUsersTargetGroup(t *testing.T) {
	w := newWorld(t, options{})
	w.Scale("legacy", 1)
	arn := w.addTargetGroup("legacy")
	w.create(ip(withOwnGroup(1, arn, 1)))
	w.replace()
	w.refuses("ReplacementRequired", arn, "actions.TCP-80")
}

func TestEverythingMovesToTheReplacement(t *testing.T) {
	w := newWorld(t, options{})
	w.AddBackends()
	w.create(everything(), tcp(80, 8080), tcp(443, 8443), tcp(53, 5353), udp(53, 5353))
	w.replace()
	w.converge()
	w.mustServe(53, "tcp", "udp")
	w.MustLeaveNothing()
}
