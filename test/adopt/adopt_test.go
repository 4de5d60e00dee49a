package adopt

import (
	"slices"
	"strings"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/cmd/nlbsync/adopt"
	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/test/harness"
)

var (
	lbcIP = fixture{
		making: making{origin: adopt.LBC, ip: true, public: true}, annotations: annotations{"scheme": "internet-facing"},
	}
	lbcNoGroups = fixture{making: making{origin: adopt.LBC, noGroups: true}}
	ccm         = fixture{making: making{origin: adopt.CCM, public: true}}
	ccmManaged  = fixture{making: making{origin: adopt.CCM, public: true, managedGroup: true}}
	lbcIPv6     = fixture{making: making{origin: adopt.LBC, ip: true, public: true, dualStack: true, ipv6: true}}
	bare        = fixture{making: making{ip: true, noGroups: true}}
)

func local(service *corev1.Service) {
	service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
}

func oneTargetPort(service *corev1.Service) {
	service.Spec.Ports[1].TargetPort = service.Spec.Ports[0].TargetPort
}

func udp(service *corev1.Service) {
	service.Spec.Ports = []corev1.ServicePort{harness.UDP(53, 5353), harness.TCP(443, 5353)}
}

func tcpAndUDP(service *corev1.Service) {
	service.Spec.Ports = []corev1.ServicePort{harness.TCP(443, 8443), harness.UDP(443, 8443)}
	harness.SetAnnotations(service, annotations{"enable-tcp-udp-listener": "true"})
}

var sourceNAT = annotations{"enable-prefix-for-ipv6-source-nat": "on"}

// makings are the NLBs that must be adoptable, and how many target groups each gains.
var makings = []struct {
	name string
	fixture
	newGroups int
}{
	{"LBC, ip targets", lbcIP, 0},
	{"LBC, instance targets", fixture{making: making{origin: adopt.LBC}}, 0},
	{"LBC, no shared group", fixture{making: making{origin: adopt.LBC, ip: true, noSharedGroup: true}}, 0},
	{"LBC, no groups, instance targets", lbcNoGroups, 0},
	{"LBC, no groups, ip targets", fixture{making: making{origin: adopt.LBC, ip: true, noGroups: true, public: true}}, 0},
	{"LBC, no groups, its own name",
		fixture{making: lbcNoGroups.making, annotations: annotations{"name": "k8s-default-web-5f1c0a7e42"}}, 0},
	{"LBC, named target port", fixture{making: lbcIP.making, edit: func(s *corev1.Service) {
		s.Spec.Ports[0].TargetPort = intstr.FromString("http")
	}}, 0},
	{"LBC, target port edited while it was down", fixture{making: making{origin: adopt.LBC, ip: true, targetPort: 7070}},
		2},
	{"LBC, target type edited while it was down",
		fixture{making: making{origin: adopt.LBC}, annotations: annotations{"nlb-target-type": "ip"}}, 2},
	{"LBC, source ranges narrowed",
		fixture{making: lbcIP.making, annotations: annotations{"/load-balancer-source-ranges": "10.0.0.0/8"}}, 0},
	{"LBC, one group for two listeners",
		fixture{making: making{origin: adopt.LBC, ip: true, oneGroup: true}, edit: oneTargetPort}, 1},
	{"CCM", ccm, 0},
	{"CCM, local traffic", fixture{making: ccm.making, edit: local}, 0},
	{"CCM, ip targets that it ignored", fixture{making: ccm.making, annotations: annotations{"nlb-target-type": "ip"}}, 2},
	{"CCM, managed group", ccmManaged, 0},
	{"CCM, managed group, internal",
		fixture{making: making{origin: adopt.CCM, managedGroup: true}, annotations: annotations{"internal": "true"}}, 0},
	{"CCM, managed group, source ranges", fixture{
		making: making{origin: adopt.CCM, public: true, managedGroup: true, clients: "10.0.0.0/8"}, annotations: annotations{
			"/load-balancer-source-ranges": "10.0.0.0/8",
		},
	}, 0},
	{"CCM, managed group, UDP",
		fixture{making: making{origin: adopt.CCM, public: true, managedGroup: true, healthPort: 10256}, edit: udp}, 0},
	{"CCM, UDP", fixture{making: making{origin: adopt.CCM, public: true, healthPort: 10256}, edit: udp}, 0},
	{"LBC, UDP", fixture{making: lbcIP.making, edit: udp}, 0},
	{"LBC, UDP, no groups", fixture{making: making{origin: adopt.LBC, ip: true, noGroups: true}, edit: udp}, 0},
	{"LBC, UDP, target port edited", fixture{making: making{origin: adopt.LBC, ip: true, targetPort: 7070}, edit: udp}, 2},
	{"LBC, TCP_UDP", fixture{making: lbcIP.making, edit: tcpAndUDP}, 0},
	{"LBC, TCP_UDP, no groups, instance targets", fixture{making: lbcNoGroups.making, edit: tcpAndUDP}, 0},
	{"LBC, TCP_UDP, target type edited",
		fixture{making: making{origin: adopt.LBC}, annotations: annotations{"nlb-target-type": "ip"}, edit: tcpAndUDP}, 1},
	{"LBC, dual-stack", fixture{making: making{origin: adopt.LBC, ip: true, public: true, dualStack: true}}, 0},
	{"LBC, dual-stack, no groups",
		fixture{making: making{origin: adopt.LBC, public: true, noGroups: true, dualStack: true}}, 0},
	{"LBC, IPv6 targets", lbcIPv6, 0},
	{"LBC, IPv6 targets, no groups",
		fixture{making: making{origin: adopt.LBC, ip: true, noGroups: true, dualStack: true, ipv6: true}}, 0},
	{"LBC, IPv6 instances, no groups",
		fixture{making: making{origin: adopt.LBC, public: true, noGroups: true, dualStack: true, ipv6: true}}, 0},
	{"LBC, IPv6 targets, UDP", fixture{making: lbcIPv6.making, annotations: sourceNAT, edit: udp}, 0},
	{"LBC, IPv6 targets, UDP, unstated source NAT", fixture{making: lbcIPv6.making, edit: udp}, 0},
	{"LBC, IPv6 targets, TCP_UDP, no groups", fixture{
		making: making{origin: adopt.LBC, ip: true, noGroups: true, dualStack: true, ipv6: true}, annotations: sourceNAT,
		edit: tcpAndUDP,
	}, 0},
}

func TestAdoptsWhatEachControllerMakes(t *testing.T) {
	for _, test := range makings {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t, func(o *harness.Options) { o.Sweep = true })
			s.add("web", test.fixture)
			s.MustSay("web", "AdoptionRequired")
			plan := s.preview("web")
			if i := slices.IndexFunc(s.calls, func(call simcall.Call) bool { return call.Write }); i >= 0 {
				t.Fatalf("the preview called %s", s.calls[i].Action)
			}
			s.adopt("web")
			same(t, "security groups made", s.count("CreateSecurityGroup"), 0)
			same(t, "target groups made", s.count("CreateTargetGroup"), test.newGroups)
			same(t, "target groups foretold", strings.Count(strings.Join(plan.Changes, "\n"), "create target group"),
				test.newGroups)
			if test.newGroups == 0 {
				same(t, "targets moved", s.count("RegisterTargets")+s.count("DeregisterTargets"), 0)
			}
			same(t, "steps left", s.preview("web").Steps, nil)
			s.AddPod(harness.Pod{App: "web", IPv6: test.ipv6})
			s.AddNode()
			s.pass(time.Minute)
			if paths := len(s.Paths("web", 443, "tcp")); paths < 3 && test.edit == nil {
				t.Fatalf("only %d targets serve after a pod and a node were added", paths)
			}
			s.finish()
		})
	}
}

func (s *stage) count(action string) (calls int) {
	for _, call := range s.Calls {
		if call.Action == action && call.Err == nil {
			calls++
		}
	}
	return calls
}

func TestAdoptsByARN(t *testing.T) {
	for name, f := range map[string]fixture{
		"without groups":      bare,
		"with a group":        {making: making{ip: true}},
		"with a shared group": {making: making{ip: true, noGroups: true, oneGroup: true}, edit: oneTargetPort},
		"keeping its group": {making: making{ip: true, clients: "10.0.0.0/8"},
			annotations: annotations{"security-groups": "legacy-web"}},
		"with other targets": {making: making{ip: true, noGroups: true, targetPort: 7070}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t)
			s.add("web", f)
			s.MustSay("web", "Paused")
			// What cannot be shown to be the Service's alone stays its maker's.
			theirs := slices.DeleteFunc(s.remains(), func(line string) bool {
				return strings.HasPrefix(line, "load balancer") || strings.HasPrefix(line, "target group") && f.targetPort == 0
			})
			s.adopt("web")
			same(t, "its maker's tag", s.Balancer("web").Tags["team"], "edge")
			for _, path := range s.Paths("web", 80, "tcp") {
				same(t, "the target port", path.TargetPort, 8080)
			}
			s.finish(theirs...)
		})
	}
}

// Each Service is adopted while another still needs the rules that they share.
func TestSharedRulesOutlastTheirLastUser(t *testing.T) {
	for name, f := range map[string]fixture{
		"the backend group":   lbcIP,
		"one range of ports":  {making: making{origin: adopt.LBC, ip: true, noGroups: true}},
		"one identical rule":  {making: making{origin: adopt.LBC, ip: true, noGroups: true}, edit: oneTargetPort},
		"a health check port": {making: making{origin: adopt.CCM, public: true, healthPort: 10256}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t, func(o *harness.Options) { o.Sweep = true })
			s.add("api", f)
			s.add("shop", f)
			s.add("web", f)
			same(t, "the candidates", s.candidates(), "[default/api default/shop default/web]")
			s.adopt("api")
			s.adopt("shop")
			same(t, "the candidates", s.candidates(), "[default/web]")
			delete(s.originals, "shop")
			s.Delete("shop")
			s.pass(2 * time.Minute)
			s.adopt("web")
			same(t, "the candidates", s.candidates(), "[]")
			s.finish()
		})
	}
}

func TestKeepsARuleForClientsOutsideTheVPC(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.add("web", fixture{making: making{origin: adopt.CCM}, annotations: annotations{"internal": "true"}})
	mustMention(t, "the warnings", s.preview("web").Warnings, "from 0.0.0.0/0", "spec.loadBalancerSourceRanges")
	s.adopt("web")
	mustMention(t, "the node rules", s.nodeRules(), "from 0.0.0.0/0")
	s.Edit("web", func(service *corev1.Service) { service.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"} })
	s.pass(time.Minute)
	s.adopt("web")
	s.finish()
}

func TestNamesWhatTheOldControllerIgnored(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.add("web", fixture{making: ccm.making, annotations: annotations{
		"proxy-protocol": "*", "healthcheck-timeout": "4", "scheme": "internet-facing",
		"cross-zone-load-balancing-enabled": "true", "connection-idle-timeout": "60",
	}})
	plan := s.preview("web")
	same(t, "what takes effect", plan.Awakened, []string{
		`service.beta.kubernetes.io/aws-load-balancer-healthcheck-timeout: "4"`,
		`service.beta.kubernetes.io/aws-load-balancer-proxy-protocol: "*"`,
	})
	mustMention(t, "the changes", plan.Changes, "proxy_protocol_v2.enabled", "timeout 4s")
	same(t, "what is kept", plan.Kept, []string{`healthcheck-interval: "30"`})

	s.add("api", fixture{
		making: lbcIP.making, annotations: annotations{"healthcheck-interval.443": "20", "proxy-protocol": "*"},
	})
	same(t, "what takes effect", s.preview("api").Awakened, []string{
		`service.beta.kubernetes.io/aws-load-balancer-healthcheck-interval.443: "20"`,
	})
}

// A tombstone would have the functions treat the newly tagged NLB as a deleted Service's.
func TestAdoptsUnderTheNameOfADeletedService(t *testing.T) {
	t.Parallel()
	s := newStage(t, func(o *harness.Options) { o.Sweep = true })
	s.Apply(harness.NewService("web", nil, harness.TCP(80, 8080)))
	s.Run(time.Minute)
	s.Delete("web")
	s.Settle()
	s.add("web", lbcIP)
	s.adopt("web")
	s.finish()
}

func TestFirstPassFails(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.add("web", lbcIP)
	s.Chaos.At = func(call simcall.Call) harness.Fault {
		if call.Action == "DescribeSubnets" && s.Now().Sub(s.Calls[0].At) < 2*time.Minute {
			return harness.Throttle
		}
		return harness.NoFault
	}
	s.adopt("web")
	same(t, "targets removed", s.count("DeregisterTargets"), 0)
}

func TestAdoptsUnderChaos(t *testing.T) {
	for seed, test := range makings {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t, func(o *harness.Options) {
				o.Seed, o.Sweep, o.AWS.Delays = uint64(seed), true, harness.ShortDelays()
				o.AWS.Delays.ReadLag = 3 * time.Second
			})
			// The other controller's calls came long ago.
			s.elb, s.ec2 = s.AWS.ELB(harness.User, s.unhurried), s.AWS.EC2(harness.User, s.unhurried)
			s.add("web", test.fixture)
			s.Chaos = harness.Chaos{
				Drop: 0.3, Repeat: 0.2, Delay: 0.2, Kill: 0.005, LoseReply: 0.01, ServerError: 0.01, Throttle: 0.01,
			}
			for attempt := 1; ; attempt++ {
				if err := s.tryAdopt("web"); err == nil {
					break
				} else if attempt == 4 {
					t.Fatal(err)
				}
			}
			s.Chaos = harness.Chaos{}
			s.Settle()
			s.mustBeAdopted("web")
			s.finish()
		})
	}
}

// nlbsync opens no rule for a group that an action names by ARN, so its targets go on needing the old ones.
func TestKeepsThePathToAGroupNamedByARN(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.add("web", lbcIP)
	s.Scale("canary", 1)
	s.Apply(harness.NewBackend("canary", harness.TCP(80, 8100)))
	canary := &job{
		builder: s.builder, making: lbcIP.making, service: s.Service("canary"), key: harness.Key("canary"), targets: []string{
			s.Pods("canary")[0].Address,
		},
	}
	arn := canary.targetGroup(harness.TCP(80, 8100))
	s.bindings = append(s.bindings, canary.bindings...)
	listeners := s.originals["web"].Listeners
	listener := listeners[slices.IndexFunc(listeners, func(l awssim.Listener) bool { return l.Port == 80 })]
	_, err := s.ELB.ModifyListener(ctx, &elb.ModifyListenerInput{
		ListenerArn: &listener.ARN, DefaultActions: weighted(listener.Forwards[0].TargetGroupARN, arn),
	})
	s.Must(err)
	s.Annotate("web", annotations{"/actions.TCP-80": `{"type":"forward","forwardConfig":{"baseServiceWeight":90,` +
		`"targetGroups":[{"targetGroupARN":"` + arn + `","weight":10}]}}`})
	s.pass(time.Minute)
	same(t, "paths before", len(s.Paths("web", 80, "tcp")), 3)
	mustMention(t, "the refusals", s.preview("web").Refusals, "which it would lose first")

	s.Annotate("web", annotations{
		"security-groups": strings.Join(s.originals["web"].SecurityGroups,
			","), "manage-backend-security-group-rules": "true",
	})
	for range 2 {
		s.adopt("web")
		same(t, "paths after", len(s.Paths("web", 80, "tcp")), 3)
	}
}

func TestKeepsAnIPv6RuleForClientsOutsideTheVPC(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.add("web", fixture{
		making: making{origin: adopt.CCM, dualStack: true, ipv6: true}, annotations: annotations{"internal": "true"},
	})
	s.adopt("web")
	same(t, "paths from outside", len(s.AWS.Paths(s.originals["web"].ARN, 80, "tcp", outsiderV6)), 3)
}

func TestAdoptsWeightedGroups(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.add("web", fixture{making: lbcIP.making, edit: func(service *corev1.Service) {
		service.Spec.Ports = service.Spec.Ports[:1]
	}})
	s.Scale("canary", 1)
	s.Apply(harness.NewBackend("canary", harness.TCP(80, 8080)))
	canary := &job{
		builder: s.builder, making: lbcIP.making, service: s.Service("canary"), key: harness.Key("web"), targets: []string{
			s.Pods("canary")[0].Address,
		},
	}
	arn := canary.targetGroup(harness.TCP(80, 8080))
	s.bindings = append(s.bindings, canary.bindings...)
	listener := s.originals["web"].Listeners[0]
	_, err := s.ELB.ModifyListener(ctx, &elb.ModifyListenerInput{
		ListenerArn: &listener.ARN, DefaultActions: weighted(listener.Forwards[0].TargetGroupARN, arn),
	})
	s.Must(err)
	s.Annotate("web", annotations{"/actions.TCP-80": `{"type":"forward","forwardConfig":{"baseServiceWeight":90,` +
		`"targetGroups":[{"serviceName":"canary","servicePort":80,"weight":10}]}}`})
	s.pass(time.Minute)
	s.adopt("web")
	same(t, "the bindings", s.bindings, nil)
	same(t, "groups and targets changed",
		s.count("CreateTargetGroup")+s.count("RegisterTargets")+s.count("DeregisterTargets")+s.count("ModifyListener"), 0)
	s.finish()
}
