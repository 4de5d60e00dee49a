package e2e_test

import (
	"slices"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/topology"
)

// Each of these histories ends in DuplicateTargetGroupName for a controller that only calls CreateTargetGroup.

func TestNodePortChangesAndChangesBack(t *testing.T) {
	busy.changingNodePorts(t, func(u *user) {
		first, second := freeNodePort(), freeNodePort()
		created := u.serveNodePort(first)
		u.setNodePort(second)
		u.awaitNodePort(second)
		u.setNodePort(first)
		u.awaitNodePort(first)

		// This time it changes back while both groups exist.
		u.setNodePort(second)
		u.eventually(func() error { return same("groups made", min(count(u.writes(), "CreateTargetGroup"), 4), 4) })
		u.setNodePort(first)
		u.check(same("NLB", u.awaitNodePort(first).nlb().ARN, created.nlb().ARN))
	})
}

func count(items []string, item string) int {
	return len(slices.DeleteFunc(items, func(other string) bool { return other != item }))
}

func TestNodePortChangesDuringANodeRoll(t *testing.T) {
	quiet.changingNodePorts(t, func(u *user) {
		port := freeNodePort()
		u.serveNodePort(port)
		for _, old := range u.nodes() {
			u.ok(u.AddNode(ctx))
			port = freeNodePort()
			func() {
				defer func() { u.check(u.RemoveNode(ctx, old.Name)) }() // also before starting over
				u.setNodePort(port)
			}()
		}
		u.awaitNodePort(port)
	})
}

func TestCrashLeavesAnEmptyGroup(t *testing.T) {
	scenario(t)
	for name, stillWanted := range map[string]bool{"that is still wanted": true, "that is no longer wanted": false} {
		t.Run(name, func(t *testing.T) {
			busy.changingNodePorts(t, func(u *user) {
				u.serveNodePort(freeNodePort())
				port := freeNodePort()
				u.killDuring(topology.LoadBalancer, "CreateTargetGroup", func() { u.setNodePort(port) })
				u.check(same("groups after the crash", len(u.inAWS("web").TargetGroups), 2))
				if !stillWanted {
					port = freeNodePort()
					u.setNodePort(port)
				}
				u.awaitNodePort(port)
			})
		})
	}
}

// vacateName returns a group that the Service had, and would want again at its node port.
func (u *user) vacateName() awssim.TargetGroup {
	u.t.Helper()
	former, port := u.serveNodePort(freeNodePort()).TargetGroups[0], freeNodePort()
	u.setNodePort(port)
	u.awaitNodePort(port)
	return former
}

func (u *user) createGroup(name string, port int32, tags map[string]string) (arn string) {
	u.t.Helper()
	in := &elb.CreateTargetGroupInput{
		Name: &name, Port: &port, Protocol: "TCP", TargetType: "instance", VpcId: &u.Network.VPCID,
	}
	for key, value := range tags {
		in.Tags = append(in.Tags, elbtypes.Tag{Key: &key, Value: &value})
	}
	out, err := u.elb.CreateTargetGroup(ctx, in)
	u.check(err)
	return *out.TargetGroups[0].TargetGroupArn
}

func TestUnrecordedGroupOfOursHoldsTheName(t *testing.T) {
	busy.changingNodePorts(t, func(u *user) {
		u.tampers = true
		former := u.vacateName()
		u.createGroup(former.Name, former.Port, former.Tags)
		u.setNodePort(former.Port)
		u.awaitNodePort(former.Port)
	})
}

func TestForeignGroupHoldsTheName(t *testing.T) {
	scenario(t)
	for name, portOffset := range map[string]int32{"on the same port": 0, "on another port": 1000} {
		t.Run(name, func(t *testing.T) {
			busy.changingNodePorts(t, func(u *user) {
				former := u.vacateName()
				arn := u.createGroup(former.Name, former.Port+portOffset, map[string]string{"owner": "someone"})
				foreign := func() []awssim.TargetGroup {
					return slices.DeleteFunc(u.AWS.Snapshot().TargetGroups, func(g awssim.TargetGroup) bool { return g.ARN != arn })
				}
				before := foreign()
				u.setNodePort(former.Port)
				u.awaitNodePort(former.Port)
				u.kubectl("delete", "service", "web", "--timeout="+patience.String())
				u.check(same("the foreign group", foreign(), before))
			})
		})
	}
}
