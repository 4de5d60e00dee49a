package serving

import (
	"context"
	"fmt"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/test/harness"
)

// recovers waits for "web" to turn Ready with no edit.
func (w *world) recovers() {
	w.t.Helper()
	w.await("Ready", func() bool { return w.Ready(web).Status == "True" })
	w.converge()
}

// retriesSlowly holds a stuck Service to about a try of the action a minute, at most.
func (w *world) retriesSlowly(action string) {
	w.t.Helper()
	w.Run(15 * time.Minute)
	before, reason := w.calls(action), w.Ready(web).Reason
	flapped := w.RunUntil(time.Hour, func() bool { return w.Ready(web).Reason != reason })
	equal(w, "the reason changed", flapped, false)
	if tries := w.calls(action) - before; tries < 4 || tries > 90 {
		w.t.Fatalf("%d tries of %s in an hour", tries, action)
	}
	w.MustHaveNoDeadLetters()
}

func TestAllProblemsAreReportedAtOnceWhileTargetsFollowPods(t *testing.T) {
	w := serve(t, ip(nil))
	w.try(annotations{"scheme": "public", "healthcheck-interval": "1", sourceRanges: "10.0.0.0/33", "proxy-protocol": "*"},
		targetPort("8081"))
	w.refuses("InvalidSpec", "scheme", `"public"`, "internet-facing", "healthcheck-interval", "5 to 300", "10.0.0.0/33")
	w.RemovePod(w.Pods(web)[0].Name)
	w.Scale(web, 5)
	w.says("InvalidSpec")
	same(w, "reached", w.reached(80), w.addresses(web)...)
	equal(w, "port", w.group(80).Port, 8080)
	w.change(annotations{"scheme": "", "healthcheck-interval": "", sourceRanges: ""})
	has(w, w.group(80).Attributes, proxy+"=true")
	w.MustLeaveNothing()
}

func TestAllProblemsWithTheAccountAreReportedAtOnce(t *testing.T) {
	w := newWorld(t, options{})
	a := withOwnGroup(1, "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/absent/0123456789abcdef", 1)
	a["subnets"], a["security-groups"] = "north,south", "front,back"
	w.submit(a)
	w.refuses("InvalidSpec", "north", "south", "front", "back", "targetgroup/absent")
	w.MustLeaveNothing()
}

func TestMisspeltAndUselessKeysGetWarnings(t *testing.T) {
	w := serve(t, annotations{"ssl-port": "443", "nlbsync.dev/pasued": "true", "connection-idle-timeout": "60"})
	w.MustHaveEvent(web, "UnknownAnnotation", "ssl-ports")
	w.MustHaveEvent(web, "UnknownAnnotation", "nlbsync.dev/paused")
	w.MustHaveEvent(web, "NoEffect", "connection-idle-timeout")
}

func TestQuotaOfBalancersIsExplainedAndRetried(t *testing.T) {
	w := newWorld(t, options{AWS: awssim.Options{Quotas: awssim.Quotas{LoadBalancers: 1}}})
	w.addBalancer(&elb.CreateLoadBalancerInput{Name: new("other"), Subnets: w.publicSubnets()})
	w.submit(nil)
	w.says("QuotaExceeded", "Service Quotas")
	w.retriesSlowly("CreateLoadBalancer")
	w.AWS.SetQuotas(awssim.Quotas{})
	w.recovers()
	w.MustLeaveNothing()
}

func TestQuotaOfGroupsLeavesTheOldPortServing(t *testing.T) {
	w := serve(t, ip(nil))
	w.AWS.SetQuotas(awssim.Quotas{TargetGroups: 1})
	w.try(nil, targetPort("8081"))
	w.says("QuotaExceeded", "target groups")
	w.retriesSlowly("CreateTargetGroup")
	w.Scale(web, 4)
	w.Settle()
	same(w, "reached", w.reached(80), w.addresses(web)...)
	w.AWS.SetQuotas(awssim.Quotas{})
	w.recovers()
	w.MustLeaveNothing()
}

func TestMissingCertificateBlocksOnlyItsPort(t *testing.T) {
	w := newWorld(t, options{})
	w.AWS.RemoveCertificate(cert(1))
	w.submit(annotations{"ssl-cert": cert(1), "ssl-ports": "443"}, tcp(80, 8080), tcp(443, 8443))
	w.says("CertificateNotFound", cert(1), "ssl-cert")
	w.mustServe(80)
	w.retriesSlowly("CreateListener")
	w.AWS.RestoreCertificate(cert(1))
	w.recovers()
	w.try(annotations{"ssl-negotiation-policy": "ELBSecurityPolicy-2099-01"})
	w.says("InvalidSpec", "ssl-negotiation-policy")
	w.MustLeaveNothing()
}

func TestAddressInUseIsExplainedAndRetried(t *testing.T) {
	w := newWorld(t, options{})
	address, subnet := w.elasticIPs(1)[0], w.publicSubnets()[0]
	holder := w.addBalancer(&elb.CreateLoadBalancerInput{
		Name: new("other"), SubnetMappings: []elbtypes.SubnetMapping{{SubnetId: &subnet, AllocationId: &address}},
	})
	w.submit(annotations{"scheme": "internet-facing", "subnets": subnet, "eip-allocations": "eipalloc-0123456789abcdef0"})
	w.says("AddressUnavailable", "eipalloc-0123456789abcdef0")
	w.try(annotations{"eip-allocations": address})
	w.says("ResourceInUse", address)
	w.retriesSlowly("CreateLoadBalancer")
	call(w, w.ELB.DeleteLoadBalancer, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &holder})
	w.recovers()
	w.MustLeaveNothing()
}

func TestAccessDeniedIsExplainedAndRetried(t *testing.T) {
	for _, action := range []string{"DescribeSubnets", "CreateSecurityGroup", "CreateLoadBalancer", "DescribeTags",
		"CreateListener",
		"RegisterTargets", "DescribeNetworkInterfaces", "AuthorizeSecurityGroupIngress"} {
		t.Run(action, func(t *testing.T) {
			denied := action
			w := newWorld(t, options{Watch: func(_ context.Context, call simcall.Call, perform func() error) error {
				if call.Action == denied {
					return &smithy.GenericAPIError{Code: "AccessDenied", Message: "not authorized to perform " + denied}
				}
				return perform()
			}})
			w.submit(ip(nil))
			w.Run(5 * time.Minute)
			w.MustSay(web, "AccessDenied", action, "service control policy")
			w.retriesSlowly(action)
			denied = ""
			w.recovers()
			w.MustLeaveNothing()
		})
	}
}

func portsFrom(first, count int32) (list []corev1.ServicePort) {
	for i := range count {
		list = append(list, tcp(first+i, 8080))
	}
	return list
}

func TestFiftyListenersAndNoMore(t *testing.T) {
	w := newWorld(t, options{Unchecked: true})
	w.create(ip(nil), portsFrom(1000, 50)...)
	w.try(nil, ports(portsFrom(1000, 51)...))
	w.refuses("InvalidSpec", "50")
	w.change(nil, ports(portsFrom(1025, 50)...))
	equal(w, "listeners", len(w.nlb().Listeners), 50)
	w.mustServe(1074)
	w.MustLeaveNothing()
}

func TestFortyTagsAndNoMore(t *testing.T) {
	tags := func(prefix string, count int) annotations {
		var items []string
		for i := range count {
			items = append(items, fmt.Sprintf("%s%d=v", prefix, i))
		}
		return annotations{
			"additional-resource-tags": list(items...), "proxy-protocol": "*", "attributes": crossZone + "=true",
		}
	}
	w := serve(t, tags("a", 40))
	has(w, w.group(80).Tags, "a39=v")
	w.try(tags("a", 41))
	w.refuses("InvalidSpec", "40")
	w.change(tags("b", 40))
	has(w, w.nlb().Tags, "a0=", "b39=v")
	w.MustLeaveNothing()
}

func TestTypeAnnotationNeverMakesASecondBalancer(t *testing.T) {
	w := serve(t, nil)
	w.change(annotations{"type": "nlb"})
	w.change(annotations{"type": ""})
	equal(w, "creates", w.calls("CreateLoadBalancer"), 1)
}

func classless(a annotations) *corev1.Service {
	service := harness.NewService(web, a, tcp(80, 8080))
	service.Spec.LoadBalancerClass = nil
	return service
}

func TestRemovingTheTypeOfATakenOverServiceLosesNoBalancer(t *testing.T) {
	w := newWorld(t, options{TakeOver: true, Sweep: true})
	w.Apply(classless(annotations{"type": "external"}))
	w.converge()
	equal(w, "scheme", w.nlb().Scheme, "internal")
	w.try(annotations{"type": ""})
	w.Run(20 * time.Minute)
	w.MustSay(web, "NotServed")
	w.mustServe(80)
	w.MustLeaveNothing()
}

func TestBothSpellingsOfTheSchemeAreHonoured(t *testing.T) {
	for _, test := range [][3]string{{"scheme", "internal", "internal"}, {"internal", "0.0.0.0/0", "internal"},
		{"internal", "false", "internet-facing"}} {
		w := newWorld(t, options{TakeOver: true})
		w.Apply(classless(annotations{"type": "external", test[0]: test[1]}))
		w.converge()
		equal(w, "scheme", w.nlb().Scheme, test[2])
	}
}

func TestOnlyTypeLoadBalancerGetsABalancer(t *testing.T) {
	w := newWorld(t, options{TakeOver: true})
	service := classless(ip(annotations{"type": "external"}))
	service.Spec.Type = corev1.ServiceTypeClusterIP
	w.Apply(service)
	w.Settle()
	equal(w, "writes", w.Writes(), 0)
	w.try(nil, func(spec *serviceSpec) { spec.Type = corev1.ServiceTypeLoadBalancer })
	w.converge()
	w.try(nil, func(spec *serviceSpec) { spec.Type = corev1.ServiceTypeClusterIP })
	w.Settle()
	same(w, "what is left", append(w.Describe(), w.Service(web).Finalizers...))
	equal(w, "hostname", w.Hostname(web), "")
}
