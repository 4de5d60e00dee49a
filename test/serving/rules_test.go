package serving

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/test/harness"
)

const prefixLists = "security-group-prefix-lists"

// blocks lists that many source ranges. The last in any order is the checker's client's.
func blocks(count int) annotations {
	items := []string{"10.0.200.0/24"}
	for i := range count - 1 {
		items = append(items, fmt.Sprintf("10.0.%d.%d/32", 100+i/200, i%200))
	}
	return annotations{sourceRanges: list(items...)}
}

// withRuleQuota gives the account and the stack the same quota.
func withRuleQuota(rules int) options {
	return options{
		AWS:       awssim.Options{Quotas: awssim.Quotas{RulesPerSecurityGroup: rules}},
		Configure: func(c *config.Config) { c.Quotas.RulesPerSecurityGroup = rules },
	}
}

// rulesPerGroup counts the rules of the Service's groups, in the order of their roles.
func (w *world) rulesPerGroup() (counts []int) {
	groups := w.Owned(web).SecurityGroups
	slices.SortFunc(groups, func(a, b awssim.SecurityGroup) int {
		return strings.Compare(a.Tags[names.TagRole], b.Tags[names.TagRole])
	})
	for _, group := range groups {
		counts = append(counts, len(group.Rules))
	}
	return counts
}

func (w *world) admits(client string, port int32) bool {
	return len(w.AWS.Paths(w.nlb().ARN, port, "tcp", netip.MustParseAddr(client))) > 0
}

// addByHand adds a rule that the checker does not protect.
func (w *world) addByHand(group string, port int32, block string) {
	_, err := w.EC2.AuthorizeSecurityGroupIngress(context.Background(), &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: &group, IpProtocol: new("tcp"), FromPort: &port, ToPort: &port, CidrIp: &block,
	})
	w.Must(err)
}

func TestAnOpenServiceNarrowsToExactlyTheQuota(t *testing.T) {
	for _, ranges := range []int{30, 120} {
		w := serve(t, nil, tcp(80, 8080), tcp(443, 8443))
		w.change(blocks(ranges))
		equal(w, "rules", w.rulesPerGroup(), slices.Repeat([]int{60}, ranges/30))
		equal(w, "strangers admitted", w.admits("203.0.113.9", 80) || w.admits("203.0.113.9", 443), false)
		w.change(annotations{sourceRanges: ""})
		equal(w, "rules", w.rulesPerGroup(), []int{2})
		w.MustNeedNoException()
		w.mustLackEvent("RuleSwapped")
		w.MustLeaveNothing()
	}
}

func TestRulesSpreadOverFurtherGroupsAndBack(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(blocks(70), tcp(80, 8080), tcp(443, 8443))
	equal(w, "rules", w.rulesPerGroup(), []int{60, 60, 20})
	equal(w, "groups on the NLB", len(w.nlb().SecurityGroups), 4)

	writes := w.Writes()
	w.Messages.EmptyTable()
	w.Run(5 * time.Minute)
	w.converge()
	equal(w, "writes after the table was lost", w.Writes()-writes, 0)

	w.change(blocks(3))
	first := w.Owned(web).SecurityGroups[0]
	equal(w, "rules", w.rulesPerGroup(), []int{6})
	equal(w, "name", first.Name, w.Stack().Owner(harness.Key(web)).SecurityGroup(w.nlb().Name, 0))
	equal(w, "role", first.Tags[names.TagRole], "nlb="+w.nlb().Name)
	w.MustNeedNoException()
	w.MustLeaveNothing()
}

func TestAddressFamiliesCountApart(t *testing.T) {
	a := blocks(60)
	for i := range 60 {
		a[sourceRanges] += fmt.Sprintf(",2001:db8:%x::/48", i+1)
	}
	a["ip-address-type"] = "dualstack"
	w := serve(t, a)
	equal(w, "rules", w.rulesPerGroup(), []int{120})
}

func TestRulesPastTheLimitAreRefusedWithWhoIsAdmitted(t *testing.T) {
	w := serve(t, nil, tcp(80, 8080), tcp(443, 8443))
	w.try(blocks(121))
	w.refuses("QuotaExceeded", "242 security group rules", "4 groups of 60", "still admits 0.0.0.0/0.")
	w.AWS.SetQuotas(awssim.Quotas{RulesPerSecurityGroup: 200})
	w.Config.Quotas.RulesPerSecurityGroup, w.customised = 200, true
	w.recovers()
	equal(w, "rules", w.rulesPerGroup(), []int{200, 42})
	w.MustLeaveNothing()
}

func TestAQuotaBelowTheStacksSettingSaysWhoIsAdmitted(t *testing.T) {
	for name, quotas := range map[string]awssim.Quotas{
		"rules": {RulesPerSecurityGroup: 10}, "groups": {SecurityGroupsPerInterface: 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, nil)
			w.AWS.SetQuotas(quotas)
			w.try(blocks(70))
			w.Settle()
			equal(w, "says who", strings.Contains(w.Ready(web).Message, "still admits 0.0.0.0/0"), true)
			w.mustServe(80)
			w.AWS.SetQuotas(awssim.Quotas{})
			w.recovers()
			w.MustLeaveNothing()
		})
	}
}

func TestPrefixListsCountByTheirSize(t *testing.T) {
	w := serve(t, blocks(10), tcp(80, 8080), tcp(443, 8443))
	w.change(annotations{prefixLists: awssim.CloudFrontPrefixList})
	equal(w, "rules", w.rulesPerGroup(), []int{6, 6, 10})
	w.try(nil, ports(tcp(80, 8080), tcp(81, 8080), tcp(82, 8080), tcp(83, 8080), tcp(84, 8080)))
	w.refuses("QuotaExceeded", "325 security group rules", "still admits "+awssim.CloudFrontPrefixList)
	w.MustLeaveNothing()
}

func TestAFurtherGroupMakesRoomForAPrefixList(t *testing.T) {
	w := serve(t, blocks(10))
	office := *call(w, w.EC2.CreateManagedPrefixList, &ec2.CreateManagedPrefixListInput{
		PrefixListName: new("office"), AddressFamily: new("IPv4"), MaxEntries: new(int32(60)),
		Entries: []ec2types.AddPrefixListEntry{{Cidr: new("10.0.200.0/24")}},
	}).PrefixList.PrefixListId
	w.change(annotations{sourceRanges: "", prefixLists: office})
	same(w, "rules", w.clientRules(), "tcp 80-80 from "+office)
	equal(w, "groups made", w.calls("CreateSecurityGroup"), 2)
	w.mustLackEvent("RuleSwapped")
	w.MustNeedNoException()

	// With no further group to be had, the old rule has to go first.
	w.Config.Quotas.SecurityGroupsPerLoadBalancer = 2
	w.try(annotations{sourceRanges: "192.168.0.0/16", prefixLists: ""})
	w.converge()
	same(w, "rules", w.clientRules(), "tcp 80-80 from 192.168.0.0/16")
	w.MustHaveEvent(web, "RuleSwapped", office)
	w.MustLeaveNothing()
}

func TestAReplacedBalancerIsHeldToRangesThatTakeSeveralGroups(t *testing.T) {
	w := serve(t, annotations{overlap: "1h"})
	old := w.nlb().ARN
	a := blocks(70)
	a["name"], a[allowReplacement] = "renamed", "true"
	w.try(a)
	w.Run(5 * time.Minute)
	reaches := func(client netip.Addr) bool { return len(w.AWS.Paths(old, 80, "tcp", client)) > 0 }
	equal(w, "the old NLB admits", []bool{reaches(harness.Client), reaches(netip.MustParseAddr("10.9.9.9"))}, []bool{
		true, false,
	})
	w.converge()
	equal(w, "rules", w.rulesPerGroup(), []int{60, 10})
	w.MustLeaveNothing()
}

// After each call, the clients that are admitted lie between those of both specs and those of either.
func TestEditsBetweenRandomRuleSets(t *testing.T) {
	const quota = 4
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			var check func()
			o := withRuleQuota(quota)
			o.AWS.Unsure.AuthorizeHalfApplies = seed%2 == 0
			o.AWS.StaleReads = time.Duration(seed%3) * 7 * time.Second
			o.AWS.Delays = harness.ShortDelays()
			o.AWS.Delays.ReadLag = time.Duration(seed%4) * time.Second
			o.Watch = func(_ context.Context, call simcall.Call, perform func() error) error {
				err := perform()
				if call.Write && check != nil && strings.Contains(call.Action, "SecurityGroup") {
					check()
				}
				return err
			}
			w, random := newWorld(t, o), rand.New(rand.NewPCG(seed, 5))
			w.create(ip(nil), tcp(80, 8080), tcp(443, 8080))
			arn, before := w.nlb().ARN, []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}
			for range 4 {
				var after []netip.Prefix
				var stated []string
				for range 1 + random.IntN(2*quota) {
					address := netip.AddrFrom4([4]byte{192, 168, 0, byte(random.IntN(16))})
					block := netip.PrefixFrom(address, 32-[]int{0, 0, 0, 1, 2, 4}[random.IntN(6)]).Masked()
					after, stated = append(after, block), append(stated, block.String())
				}
				check = func() {
					for host := range byte(17) {
						client := netip.AddrFrom4([4]byte{192, 168, 0, host})
						holds := func(block netip.Prefix) bool { return block.Contains(client) }
						was, will := slices.ContainsFunc(before, holds), slices.ContainsFunc(after, holds)
						for _, port := range []int32{80, 443} {
							if is := len(w.AWS.Paths(arn, port, "tcp", client)) > 0; was == will && is != was {
								w.Violate("from %v to %v, %s is admitted on port %d: %t", before, after, client, port, is)
							}
						}
					}
				}
				w.Chaos = harness.Chaos{Kill: 0.03, LoseReply: 0.03, Throttle: 0.03, Stall: 0.03}
				w.try(annotations{sourceRanges: list(stated...)})
				w.Run(2 * time.Minute)
				w.Chaos = harness.Chaos{}
				w.converge()
				before = after
			}
			check = nil
			w.MustLeaveNothing()
		})
	}
}

func TestARuleAddedToOurGroupIsRevoked(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(blocks(61))
	for _, group := range w.Owned(web).SecurityGroups {
		if len(group.Rules) == 1 {
			w.addByHand(group.ID, 80, "0.0.0.0/0")
			w.addByHand(group.ID, 22, "10.0.0.0/8")
		}
	}
	w.admit(w.Network.NodeSecurityGroup, "172.31.0.0/16")
	w.Run(3 * time.Minute)
	w.converge()
	equal(w, "rules", w.rulesPerGroup(), []int{60, 1})
	equal(w, "node rules", len(w.nodeRules()), 2)
	w.MustHaveEvent(web, "RuleRevoked", "tcp 80 from 0.0.0.0/0", "tcp 22 from 10.0.0.0/8", "spec.loadBalancerSourceRanges")
	w.MustLeaveNothing()
}

func TestARuleAddedToTheSharedGroupIsRevoked(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.Apply(harness.NewService("other", blocks(1), tcp(80, 8080)))
	w.create(blocks(1))
	w.addByHand(w.Network.SharedSecurityGroup, 80, "0.0.0.0/0")
	w.Run(3 * time.Minute)
	w.converge()
	same(w, "rules", w.Rules(w.Network.SharedSecurityGroup))
	if events := fmt.Sprint(w.Kube.Events(harness.Key(web)),
		w.Kube.Events(harness.Key("other"))); !strings.Contains(events, "RuleRevoked") {
		t.Errorf("no Service tells of it: %s", events)
	}
}

func TestAnAddedRuleStaysWhileNoSpecIsInForce(t *testing.T) {
	for name, c := range map[string]struct{ begin, end func(w *world) }{
		"paused": {
			func(w *world) { w.try(annotations{"nlbsync.dev/paused": "true"}) },
			func(w *world) { w.try(annotations{"nlbsync.dev/paused": ""}) },
		},
		"retained": {
			func(w *world) { w.Delete(web) },
			func(w *world) { w.submit(blocks(1)) },
		},
		"invalid, with the table lost": {
			func(w *world) { w.try(annotations{"healthcheck-interval": "often"}); w.Messages.EmptyTable() },
			func(w *world) { w.try(annotations{"healthcheck-interval": ""}) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, a := newWorld(t, options{Sweep: true}), blocks(1)
			a["nlbsync.dev/deletion-policy"] = "Retain"
			w.create(a)
			c.begin(w)
			w.Run(time.Second)
			w.addByHand(w.Owned(web).SecurityGroups[0].ID, 80, "192.168.0.0/16")
			w.Run(10 * time.Minute)
			same(w, "rules", w.clientRules(), "tcp 80-80 from 10.0.200.0/24", "tcp 80-80 from 192.168.0.0/16")
			c.end(w)
			w.Run(6 * time.Minute)
			same(w, "rules", w.clientRules(), "tcp 80-80 from 10.0.200.0/24")
		})
	}
}

func manyPorts(count int32) (list []corev1.ServicePort) {
	for i := range count {
		list = append(list, tcp(1000+i, 8080))
	}
	return list
}

// groupless takes five node rules for each port: two for its ranges, and three for its subnets.
func groupless(name string, portCount int32) *corev1.Service {
	a := annotations{"disable-nlb-sg": "true", sourceRanges: "10.0.200.0/24,192.168.0.0/16"}
	return harness.NewService(name, a, manyPorts(portCount)...)
}

func nodePort(number int32) func(*serviceSpec) {
	return func(spec *serviceSpec) { spec.Ports[0].NodePort = number }
}

func (w *world) mustReach(service string, port int32) {
	w.t.Helper()
	if len(w.Paths(service, port, "tcp")) == 0 {
		w.t.Fatalf("port %d of %s leads nowhere; it says %+v", port, service, w.Ready(service))
	}
}

func TestNodeRulesThatCannotFitFailAlone(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(nil)
	w.customised = true
	w.Scale("big", 1)
	w.Apply(groupless("big", 25))
	w.Settle()
	w.MustSay("big", "QuotaExceeded", "at most 60 rules", "needs 125 rules", "still admits no one", "disable-nlb-sg")
	equal(w, "node rules", len(w.nodeRules()), 1)
	w.change(nil, nodePort(31999))
	w.mustServe(80)

	w.Edit("big", func(service *corev1.Service) { service.Spec.Ports = service.Spec.Ports[:5] })
	w.Settle()
	w.MustBeReady("big")
	w.Edit("big", func(service *corev1.Service) { service.Spec.Ports = append(service.Spec.Ports, manyPorts(25)[5:]...) })
	w.Settle()
	w.MustSay("big", "QuotaExceeded", "still admits 192.168.0.0/16")
	equal(w, "node rules", len(w.nodeRules()), 26)
	w.mustReach("big", 1004)
	w.change(nil, nodePort(31998))
	w.MustNeedNoException()
	w.MustLeaveNothing()
}

func TestRulesThatServeNoOneAreGivenBack(t *testing.T) {
	w := serve(t, nil)
	w.customised = true
	w.Scale("big", 1)
	w.Apply(groupless("big", 25))
	w.Settle()
	// Release 0.1.0 granted such a Service's rules until the group was full, the subnets' first.
	tags := w.Stack().Owner("").Tags()
	tags[names.TagRole] = names.RoleNodeRule
	specs := []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeSecurityGroupRule}}
	for key, value := range tags {
		specs[0].Tags = append(specs[0].Tags, ec2types.Tag{Key: &key, Value: &value})
	}
	for _, port := range w.Service("big").Spec.Ports {
		call(w, w.EC2.AuthorizeSecurityGroupIngress, &ec2.AuthorizeSecurityGroupIngressInput{
			GroupId: &w.Network.NodeSecurityGroup, TagSpecifications: specs,
			IpProtocol: new("tcp"), FromPort: &port.NodePort, ToPort: &port.NodePort, CidrIp: new("10.0.64.0/19"),
		})
	}
	w.Run(6 * time.Minute)
	equal(w, "node rules", len(w.nodeRules()), 1)
}

func TestEditsGetThroughAFullNodeGroup(t *testing.T) {
	w := newWorld(t, withRuleQuota(11))
	w.create(nil)
	w.Scale("big", 1)
	w.Apply(groupless("big", 2))
	w.Settle()
	w.MustBeReady("big")
	equal(w, "node rules", len(w.nodeRules()), 11)

	w.change(nil, nodePort(31999))
	w.change(nil, func(spec *serviceSpec) { spec.Ports = append(spec.Ports, tcp(81, 8080)) })
	w.mustServe(81)

	for _, edit := range []func(*corev1.Service){
		func(service *corev1.Service) { service.Spec.Ports[0].NodePort = 31998 },
		func(service *corev1.Service) {
			service.Spec.LoadBalancerSourceRanges = []string{"10.0.192.0/19", "172.16.0.0/12"}
		},
		func(service *corev1.Service) {
			service.Spec.LoadBalancerSourceRanges = []string{"10.0.199.0/24", "10.0.200.0/24"}
		},
	} {
		w.Edit("big", edit)
		w.converge()
		w.MustBeReady("big")
		w.mustReach("big", 1000)
	}
	w.MustHaveEvent("big", "OldRulesRevoked")
	w.MustNeedNoException()
	w.MustLeaveNothing()
}

func TestNodeRulesFailAloneUnderAQuotaBelowTheStacksSetting(t *testing.T) {
	for _, half := range []bool{false, true} {
		w := newWorld(t, options{AWS: awssim.Options{
			Quotas: awssim.Quotas{RulesPerSecurityGroup: 8}, Unsure: awssim.Unsure{AuthorizeHalfApplies: half},
		}})
		w.create(nil)
		w.Scale("big", 1)
		w.Apply(groupless("big", 2))
		w.Run(10 * time.Minute)
		w.MustSay("big", "QuotaExceeded")
		w.try(nil, nodePort(31999))
		w.Run(2 * time.Minute)
		w.MustBeReady(web)
		w.mustServe(80)
		w.MustLeaveNothing()
	}
}

// Whatever a Service without security groups asks for, it gets it if that fits, and its neighbour goes on serving.
func TestRandomEditsOnASmallNodeGroup(t *testing.T) {
	const quota = 13
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			o := withRuleQuota(quota)
			o.Sweep, o.AWS.StaleReads = true, time.Duration(seed%3)*7*time.Second
			w, random := newWorld(t, o), rand.New(rand.NewPCG(seed, 6))
			w.create(nil)
			w.customised = true
			w.Scale("big", 1)
			for range 5 {
				portCount, rangeCount := 1+random.Int32N(3), 1+random.IntN(4)
				service := groupless("big", portCount)
				for i := range service.Spec.Ports {
					service.Spec.Ports[i].NodePort = 29000 + 10*int32(i) + random.Int32N(2)
				}
				service.Spec.LoadBalancerSourceRanges = []string{[]string{"10.0.200.0/24", "10.0.192.0/19"}[random.IntN(2)]}
				for i := range rangeCount - 1 {
					block := fmt.Sprintf("172.%d.0.0/%d", 16+i, 16+random.IntN(2))
					service.Spec.LoadBalancerSourceRanges = append(service.Spec.LoadBalancerSourceRanges, block)
				}
				w.Apply(service)
				w.change(nil, nodePort(w.FreeNodePort()))
				w.mustServe(80)
				if int(portCount)*(3+rangeCount) >= quota {
					w.MustSay("big", "QuotaExceeded")
					continue
				}
				w.MustBeReady("big")
				w.mustReach("big", 1000)
			}
			w.MustLeaveNothing()
		})
	}
}
