package e2e_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nlbsync.dev/nlbsync/shared/names"
)

// sweepFor runs one sweep after another until that much time has passed. It needs the quiet stage.
func (u *user) sweepFor(period time.Duration) {
	u.t.Helper()
	end := time.Now().Add(period)
	u.eventually(func() error {
		last := time.Now().After(end)
		u.Tick()
		u.check(u.WaitIdle(u.bounded()))
		return same("swept for long enough", last, true)
	})
}

func (u *user) stripFinalizers(service string) {
	u.t.Helper()
	u.ok(u.Kube.Client.CoreV1().Services(u.namespace).Patch(ctx, service, types.MergePatchType,
		[]byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{}))
}

func TestForceDeletedServiceIsCleanedUp(t *testing.T) {
	u := busy.enter(t)
	u.serveWeb()
	u.stripFinalizers("web")
	u.eventually(func() error { return same("finalizers", u.service("web").Finalizers, []string{names.Finalizer}) })

	u.check(u.Kube.Client.CoreV1().Services(u.namespace).Delete(ctx, "web", metav1.DeleteOptions{}))
	u.stripFinalizers("web")
	u.awaitNothingLeft()
}

func TestDeletedNamespaceIsCleanedUp(t *testing.T) {
	u := busy.enter(t)
	u.apply(balanced("nodes", private))
	u.serveWeb()
	u.eventually(func() error { return isReady(u.service("nodes")) })
	u.kubectl("delete", "namespace", u.namespace, "--timeout="+patience.String())
	u.check(same("resources when kubectl returns", u.inAWS("").names(), nil))
}

// buildByHand makes an NLB with a listener and a target group, as if by a controller that gave these tags.
func (u *user) buildByHand(name string, tags map[string]string) {
	u.t.Helper()
	name = u.namespace + "-" + name
	var list []elbtypes.Tag
	for key, value := range tags {
		list = append(list, elbtypes.Tag{Key: &key, Value: &value})
	}
	out, err := u.elb.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		Name: &name, Type: "network", Scheme: "internal", Subnets: []string{u.Network.Zones[0].PrivateSubnet}, Tags: list,
	})
	u.check(err)
	u.listen(*out.LoadBalancers[0].LoadBalancerArn, 80, u.createGroup(name, 80, tags), list...)
}

func (u *user) listen(nlb string, port int32, group string, tags ...elbtypes.Tag) {
	u.t.Helper()
	u.ok(u.elb.CreateListener(ctx, &elb.CreateListenerInput{
		LoadBalancerArn: &nlb, Port: &port, Protocol: "TCP", Tags: tags, DefaultActions: []elbtypes.Action{
			{Type: "forward", TargetGroupArn: &group},
		},
	}))
}

func (u *user) clusterUID() string {
	u.t.Helper()
	namespace, err := u.Kube.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	u.check(err)
	return string(namespace.UID)
}

func TestOrphanIsSweptAndLookAlikesAreSpared(t *testing.T) {
	u := busy.enter(t)
	owner := func(cluster, uid, service string) map[string]string {
		return map[string]string{names.TagCluster: cluster, names.TagClusterUID: uid, names.TagService: service}
	}
	elsewhere := "not-" + u.namespace + "/web"
	lookAlikes := func() resources { return ownedBy(u.AWS.Snapshot(), func(key string) bool { return key == elsewhere }) }
	u.buildByHand("other-name", owner("other", u.clusterUID(), elsewhere))
	u.buildByHand("other-uid", owner(u.Config.Cluster, "other", elsewhere))
	before := lookAlikes().names()

	born := time.Now()
	u.buildByHand("orphan", owner(u.Config.Cluster, u.clusterUID(), u.namespace+"/gone"))
	u.check(same("the orphan's resources", len(u.inAWS("gone").names()), 3))
	u.awaitNothingLeft()
	if lived := time.Since(born); lived < u.Config.Cleanup.Grace.Std() {
		t.Errorf("the orphan was deleted after %s, within the grace period", lived)
	}
	u.check(same("other clusters' resources", lookAlikes().names(), before),
		u.logged("cleanup", "orphan verdict", u.namespace+"/gone", "absent from every complete inventory"))
}

func TestDriftIsRepairedAndReported(t *testing.T) {
	u := busy.enter(t)
	u.tampers = true
	created, pods := u.serveWeb(tagsKey+"=team=a", prefix+"attributes=load_balancing.cross_zone.enabled=true")
	nlb, group, guard := created.nlb(), created.TargetGroups[0], created.SecurityGroups[0]
	const crossZone = "load_balancing.cross_zone.enabled"

	u.ok(u.elb.DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: &nlb.Listeners[1].ARN}))
	u.ok(u.elb.DeregisterTargets(ctx, &elb.DeregisterTargetsInput{
		TargetGroupArn: &group.ARN, Targets: []elbtypes.TargetDescription{{Id: &pods[0], Port: new(int32(podPort))}},
	}))
	u.ok(u.ec2.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{
		GroupId: &guard.ID, SecurityGroupRuleIds: []string{guard.Rules[0].ID},
	}))
	u.ok(u.elb.ModifyLoadBalancerAttributes(ctx, &elb.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: &nlb.ARN, Attributes: []elbtypes.LoadBalancerAttribute{{Key: new(crossZone), Value: new("false")}},
	}))
	u.tagByHand(nlb.ARN, "team", "b")

	u.awaitServing("web", webRoutes(pods))
	u.awaitTags("web", map[string]string{"team": "a"})
	u.eventually(func() error { return same(crossZone, u.inAWS("web").nlb().Attributes[crossZone], "true") })
	u.eventually(func() error {
		var told []string
		for _, event := range u.events() {
			if event.Reason == "DriftRepaired" {
				told = append(told, event.Message)
			}
		}
		return mentions(strings.Join(told, "\n"), "listener 443", "register "+pods[0], "admit tcp 80", crossZone,
			`tag "team"`)
	})
}

func TestNLBDeletedByHandIsRebuilt(t *testing.T) {
	u := busy.enter(t)
	u.tampers = true
	created, pods := u.serveWeb()
	u.ok(u.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: new(created.nlb().ARN)}))
	u.awaitServing("web", webRoutes(pods))
	u.awaitEvent("web", "DriftRepaired", "load balancer")
}

func TestOthersListenersStayAndTheirRulesOnOurGroupGo(t *testing.T) {
	u := busy.enter(t)
	u.tampers = true
	created, _ := u.serveWeb()
	u.listen(created.nlb().ARN, 9000, u.createGroup(u.namespace+"-theirs", 9000, nil))
	u.ok(u.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: &created.SecurityGroups[0].ID, IpProtocol: new("tcp"), FromPort: new(int32(9000)), ToPort: new(
			int32(9000)), CidrIp: new("192.0.2.0/24"),
	}))
	u.awaitEvent("web", "RuleRevoked", "tcp 9000 from 192.0.2.0/24")
	before := u.writes()
	u.awaitSweep("web")
	u.check(same("writes", u.writes(), before))

	service := balanced("web", ipTargets)
	service.Spec.Ports = service.Spec.Ports[:1]
	u.apply(service)
	u.eventually(func() error {
		found := u.inAWS("web")
		var ports []int32
		for _, listener := range found.nlb().Listeners {
			ports = append(ports, listener.Port)
		}
		return errors.Join(
			same("listeners", ports, []int32{80, 9000}), same("rules for 443", admittedBlocks(found.SecurityGroups[0], 443),
				nil),
			same("rules for 9000", admittedBlocks(found.SecurityGroups[0], 9000), nil),
		)
	})
}

func TestRetainedNLBIsSparedAndTakenBack(t *testing.T) {
	scenario(t)
	for name, keeps := range map[string]string{
		"by policy":              "nlbsync.dev/deletion-policy=Retain",
		"by deletion protection": prefix + "attributes=deletion_protection.enabled=true",
	} {
		t.Run(name, func(t *testing.T) {
			u := busy.enter(t)
			created, pods := u.serveWeb(keeps)
			u.kubectl("delete", "service", "web", "--timeout="+patience.String())
			// Once an orphan that is younger has been swept, the sweep has had its chance.
			u.buildByHand("orphan", map[string]string{
				names.TagCluster: u.Config.Cluster, names.TagClusterUID: u.clusterUID(), names.TagService: u.namespace + "/gone",
			})
			u.eventually(func() error { return same("the orphan's resources", u.inAWS("gone").names(), nil) })
			kept := u.inAWS("web")
			u.check(
				same("resources", kept.names(), created.names()), same("targets", kept.registered(), nil),
				same("mark", kept.nlb().Tags[names.TagDeletion], names.StateRetained),
			)

			u.apply(balanced("web", ipTargets, prefix+"attributes=deletion_protection.enabled=false"))
			u.check(same("hostname", u.awaitServing("web", webRoutes(pods)).nlb().DNSName, created.nlb().DNSName))
		})
	}
}
