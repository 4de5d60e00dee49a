package serving

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/test/harness"
)

const manageRules = "manage-backend-security-group-rules"

func TestSourceRangesAreMaskedAndMerged(t *testing.T) {
	w := serve(t, annotations{sourceRanges: "10.0.2.3/16, 10.0.0.0/16,192.168.1.1/24"})
	same(w, "rules", w.clientRules(), "tcp 80-80 from 10.0.0.0/16", "tcp 80-80 from 192.168.1.0/24")
	w.change(nil, func(spec *serviceSpec) { spec.LoadBalancerSourceRanges = []string{" 10.0.200.0/24"} })
	same(w, "rules", w.clientRules(), "tcp 80-80 from 10.0.200.0/24")
	w.MustLeaveNothing()
}

func TestARangeThatEqualsASubnetIsOneNodeRule(t *testing.T) {
	w := newWorld(t, options{})
	w.create(annotations{"disable-nlb-sg": "true", "subnets": w.privateSubnets()[0], sourceRanges: "10.0.64.0/19"})
	same(w, "node rules", w.nodeRules(),
		fmt.Sprintf("tcp %d-%[1]d from 10.0.64.0/19", w.Service(web).Spec.Ports[0].NodePort))
	w.MustLeaveNothing()
}

func TestServicesOnOneTargetPortKeepTheirOwnRanges(t *testing.T) {
	w := serve(t, ip(annotations{sourceRanges: "10.0.200.0/24"}))
	w.Scale("admin", 2)
	w.Apply(harness.NewService("admin", ip(annotations{sourceRanges: "192.168.0.0/16"}), tcp(80, 8080)))
	w.converge()
	w.mustServe(80)
	equal(w, "paths to admin", len(w.Paths("admin", 80, "tcp")), 0)
	w.Apply(harness.NewService("bare", ip(annotations{sourceRanges: "192.168.0.0/16", "disable-nlb-sg": "true"}),
		tcp(80, 8080)))
	w.Settle()
	w.MustHaveEvent("bare", "SourceRangesNotEnforced")
	w.MustLeaveNothing()
}

func TestPrefixListsReplaceTheOpenDefault(t *testing.T) {
	w := newWorld(t, options{})
	office := w.addPrefixList("10.0.200.0/24")
	w.create(annotations{"security-group-prefix-lists": office})
	same(w, "rules", w.clientRules(), "tcp 80-80 from "+office)
	w.try(annotations{"security-group-prefix-lists": "pl-0123456789abcdef0"})
	w.says("InvalidSpec", "pl-0123456789abcdef0")
	w.mustServe(80)
	w.change(annotations{"security-group-prefix-lists": ""})
	same(w, "rules", w.clientRules(), "tcp 80-80 from 0.0.0.0/0")
	w.MustLeaveNothing()
}

func TestOwnSecurityGroupsAndBack(t *testing.T) {
	w := serve(t, ip(nil))
	edge, extra := w.addSecurityGroup("edge"), w.addSecurityGroup("extra", "Name=tagged")
	w.admit(edge, "10.0.0.0/8")
	w.change(annotations{"security-groups": "edge, tagged", manageRules: "true"})
	same(w, "groups", w.nlb().SecurityGroups, edge, extra, w.Network.SharedSecurityGroup)
	equal(w, "managed groups", len(w.Owned(web).SecurityGroups), 0)
	w.try(annotations{"security-groups": "ed*"})
	w.refuses("InvalidSpec", `"ed*" matches 0`)
	w.change(annotations{"security-groups": "", manageRules: ""})
	same(w, "rules", w.clientRules(), "tcp 80-80 from 0.0.0.0/0")
	w.MustLeaveNothing()
}

func TestOwnSecurityGroupsWithOwnNodeRulesAndBack(t *testing.T) {
	w := serve(t, nil)
	edge := w.addSecurityGroup("edge")
	w.admit(edge, "10.0.0.0/8")
	w.admit(w.Network.NodeSecurityGroup, edge)
	w.change(annotations{"security-groups": edge})
	same(w, "groups", w.nlb().SecurityGroups, edge)
	same(w, "node rules", w.nodeRules(), "-1 -1--1 from "+edge)
	w.mustServe(80)
	w.change(annotations{"security-groups": ""})
	equal(w, "groups", len(w.nlb().SecurityGroups), 2)
	w.MustLeaveNothing()
}

func TestAServiceCannotBorrowAManagedSecurityGroup(t *testing.T) {
	w := serve(t, nil)
	w.try(annotations{"security-groups": w.Owned(web).SecurityGroups[0].ID, manageRules: "true"})
	w.refuses("InvalidSpec", "default/web")
}

func TestPrivateLinkAndICMPSettings(t *testing.T) {
	const privateLink, icmp = "inbound-sg-rules-on-private-link-traffic", "enable-icmp-for-path-mtu-discovery"
	w := serve(t, annotations{privateLink: "off", icmp: "on", "ip-address-type": "dualstack"})
	equal(w, "enforcement", w.nlb().EnforceOnPrivateLink, "off")
	same(w, "rules", w.clientRules(), "tcp 80-80 from 0.0.0.0/0", "tcp 80-80 from ::/0", "icmp 3-4 from 0.0.0.0/0",
		"icmpv6 2-0 from ::/0")
	w.change(annotations{privateLink: "", icmp: "", "ip-address-type": ""})
	equal(w, "enforcement", w.nlb().EnforceOnPrivateLink, "on")
	same(w, "rules", w.clientRules(), "tcp 80-80 from 0.0.0.0/0")
	edge := w.addSecurityGroup("edge")
	w.admit(edge, "10.0.0.0/8")
	w.change(annotations{privateLink: "off", "security-groups": edge, manageRules: "true"})
	equal(w, "enforcement", w.nlb().EnforceOnPrivateLink, "off")
	w.MustLeaveNothing()
}

func TestClientIPPreservationNeverDropsANeededRule(t *testing.T) {
	for _, groupless := range []string{"true", "false"} {
		w := serve(t, ip(annotations{
			"disable-nlb-sg": groupless, "target-group-attributes": "preserve_client_ip.enabled=true",
		}))
		w.change(annotations{"target-group-attributes": "preserve_client_ip.enabled=true," + drain + "=5"})
		equal(w, "revocations", w.calls("RevokeSecurityGroupIngress"), 0)
		w.change(annotations{"target-group-attributes": ""})
		w.change(annotations{"target-group-attributes": "preserve_client_ip.enabled=true"})
		w.MustLeaveNothing()
	}
}

func TestHandMadeNodeRulesSurvive(t *testing.T) {
	w := serve(t, nil)
	w.admit(w.Network.NodeSecurityGroup, "172.31.0.0/16")
	w.admit(w.Network.NodeSecurityGroup, "172.30.0.0/16")
	w.AddNode()
	w.converge()
	w.MustLeaveNothing()
	equal(w, "node rules", len(w.nodeRules()), 2)
}

func TestAFailedGrantRevokesNothingInUse(t *testing.T) {
	w := serve(t, ip(nil))
	before := w.nodeRules()
	w.AWS.SetQuotas(awssim.Quotas{RulesPerSecurityGroup: 1})
	w.Scale("dns", 1)
	w.Apply(harness.NewService("dns", ip(annotations{"healthcheck-port": "9153"}), udp(53, 5353)))
	w.Settle()
	w.MustSay("dns", "QuotaExceeded", "rules")
	w.MustBeReady(web)
	w.mustServe(80)
	equal(w, "node rules", len(w.nodeRules()), len(before))
	w.AWS.SetQuotas(awssim.Quotas{})
	w.Run(6 * time.Minute)
	w.MustBeReady("dns")
	w.MustLeaveNothing()
}

func TestAnUnclearNodeSecurityGroupIsReportedAndCanBeNamed(t *testing.T) {
	for name, tags := range map[string][]string{"none tagged": nil, "both tagged": {clusterTag + "=owned"}} {
		for _, targetType := range []string{"ip", "instance"} {
			t.Run(name+" "+targetType, func(t *testing.T) {
				w := newWorld(t, options{Nodes: -1, Sweep: true})
				first, second := w.addSecurityGroup("first", tags...), w.addSecurityGroup("second", tags...)
				w.AddNode(first, second)
				w.submit(annotations{"nlb-target-type": targetType})
				w.says("NodeSecurityGroupUnclear", first, second, "nodeSecurityGroups")
				w.Config.NodeSecurityGroups = []string{second}
				w.recovers()
				equal(w, "rules", []int{len(w.Rules(first)), len(w.Rules(second))}, []int{0, 1})
				w.MustLeaveNothing()
			})
		}
	}
}

func TestPodsWithTheirOwnSecurityGroupsAreAdmittedThere(t *testing.T) {
	w := serve(t, ip(nil))
	group := w.addSecurityGroup("pods")
	eni := w.AWS.CreatePodInterface(w.privateSubnets()[1], group)
	pod := w.AddPod(harness.Pod{App: web, Node: w.NodeNames()[0], Address: eni.PrivateIP,
		Annotations: map[string]string{
			"vpc.amazonaws.com/pod-eni": fmt.Sprintf(`[{"eniId":%q,"privateIp":%q}]`, eni.ID, eni.PrivateIP),
		}})
	w.converge()
	same(w, "reached", w.reached(80), w.addresses(web)...)
	same(w, "rules", w.Rules(group), "tcp 8080-8080 from shared")
	w.RemovePod(pod.Name)
	w.converge()
	same(w, "rules", w.Rules(group))
	w.MustLeaveNothing()
}

func TestTwoHundredServicesFitSixtyNodeRules(t *testing.T) {
	w := newWorld(t, options{Unchecked: true, Instant: true, AWS: awssim.Options{Quotas: awssim.RaisedQuotas()}})
	w.Scale(web, 1)
	for i := range int32(200) {
		service := harness.NewService(fmt.Sprint("s", i), ip(nil), tcp(80, 2000+7*i))
		if service.Spec.Selector["app"] = web; i%4 == 0 {
			service = harness.NewService(service.Name, nil, udp(80, 8080))
		}
		w.Apply(service)
	}
	w.Settle()
	for i := range 200 {
		name := fmt.Sprint("s", i)
		w.MustBeReady(name)
		if len(w.Paths(name, 80, "tcp"))+len(w.Paths(name, 80, "udp")) == 0 {
			t.Fatalf("%s leads nowhere", name)
		}
	}
	if count := len(w.nodeRules()); count > 60 {
		t.Fatalf("%d node rules", count)
	}
	w.MustLeaveNothing()
}

// A new stack narrows no rule until its first inventory, and by then its Services' ranges have shifted many times.
func TestANewStackOnAFullClusterGetsPastTheRuleQuota(t *testing.T) {
	for seed := range uint64(3) {
		w := harness.New(t, options{Seed: seed, Unchecked: true, AWS: awssim.Options{Quotas: awssim.RaisedQuotas()}})
		var names []string
		for i := range 100 {
			names = append(names, fmt.Sprint("s", i))
			w.Apply(harness.NewService(names[i], nil, tcp(80, 8080), tcp(81, 8081)))
		}
		w.Settle()
		w.MustBeReady(names...)
		if rules := w.Rules(w.Network.NodeSecurityGroup); len(rules) > 10 {
			t.Errorf("seed %d ends with %d node rules", seed, len(rules))
		}
	}
}

func TestRangesCanBeSwappedNearTheRuleQuota(t *testing.T) {
	blocks := func(second, count int) annotations {
		items := []string{"10.0.200.0/24"}
		for i := range count {
			items = append(items, fmt.Sprintf("172.%d.%d.0/24", second, i))
		}
		return annotations{sourceRanges: list(items...)}
	}
	w := serve(t, blocks(16, 40))
	w.change(blocks(17, 40))
	w.change(blocks(17, 70))
	w.try(blocks(17, 240))
	w.says("QuotaExceeded", "rules")
	w.mustServe(80)
	w.change(blocks(18, 1))
	w.MustLeaveNothing()
}

func TestNodeRulesStayWhileAWSRefusesTheUsersGroups(t *testing.T) {
	w := serve(t, nil)
	var groups []string
	for i := range 3 {
		groups = append(groups, w.addSecurityGroup(fmt.Sprint("edge", i)))
	}
	w.AWS.SetQuotas(awssim.Quotas{SecurityGroupsPerInterface: 2})
	w.try(annotations{"security-groups": list(groups...)})
	w.Settle()
	equal(w, "Ready", w.Ready(web).Status, "False")
	w.mustServe(80)
}

func TestNodeRulesOfAGrouplessBalancerCanBeLeftToTheUser(t *testing.T) {
	w := newWorld(t, options{})
	w.admit(w.Network.NodeSecurityGroup, "10.0.0.0/8")
	w.create(annotations{"disable-nlb-sg": "true", manageRules: "false"})
	equal(w, "node rules", len(w.nodeRules()), 1)
	w.change(annotations{manageRules: ""})
	if len(w.nodeRules()) == 1 {
		t.Fatal("no node rule was added")
	}
	w.MustLeaveNothing()
}

func TestTheLastNodeRulesGoToServicesThatTheyMakeWhole(t *testing.T) {
	w := harness.New(t, options{Unchecked: true})
	w.Run(2 * time.Minute)
	w.HoldRuleWriter(time.Minute)
	var names []string
	for i := range 24 {
		names = append(names, fmt.Sprint("s", i))
		w.Apply(harness.NewService(names[i],
			annotations{"disable-nlb-sg": "true", sourceRanges: "172.16.0.0/24,172.17.0.0/24"}, tcp(80, 8080)))
	}
	w.Settle()
	// Each needs a rule for its two ranges and its three subnets.
	waiting := slices.DeleteFunc(names, func(name string) bool { return w.Ready(name).Status == "True" })
	if len(waiting) != 12 {
		t.Fatalf("60 rules should serve 12 of 24 Services, but %d are waiting", len(waiting))
	}
	w.MustSay(waiting[0], "QuotaExceeded", "disable-nlb-sg")
	w.HoldRuleWriter(time.Hour)
	if w.RunUntil(15*time.Minute, func() bool { return w.Ready(waiting[0]).Reason != "QuotaExceeded" }) {
		t.Errorf("between two tries, the Service says %+v", w.Ready(waiting[0]))
	}
}
