package e2e_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	corev1 "k8s.io/api/core/v1"
)

// EC2 refuses a request that names one permission twice, and a VPC goes on listing the blocks that it has lost.

var associatedBlocks = []string{"10.0.0.0/16", "100.64.0.0/16"}

// churnVPCBlocks lists one block three times, associated once, and another as disassociated only.
func (u *user) churnVPCBlocks() {
	associate := func(block string) (undo func()) {
		out, err := u.ec2.AssociateVpcCidrBlock(ctx, &ec2.AssociateVpcCidrBlockInput{
			VpcId: &u.Network.VPCID, CidrBlock: &block,
		})
		u.check(err)
		return func() {
			u.ok(u.ec2.DisassociateVpcCidrBlock(ctx, &ec2.DisassociateVpcCidrBlockInput{
				AssociationId: out.CidrBlockAssociation.AssociationId,
			}))
		}
	}
	associate("100.64.0.0/16")()
	associate("100.64.0.0/16")()
	associate("100.65.0.0/16")()
	u.t.Cleanup(associate("100.64.0.0/16"))
}

func withoutSecurityGroups(name string, nodePort int32) *corev1.Service {
	service := balanced(name, private, prefix+"disable-nlb-sg=true")
	service.Spec.Ports = []corev1.ServicePort{tcp(80)}
	service.Spec.Ports[0].NodePort = nodePort
	return service
}

func (u *user) awaitNodesAdmit(port int32, blocks []string) {
	u.t.Helper()
	u.eventually(func() error { return same("blocks that the nodes admit", admittedBlocks(u.nodeGroup(), port), blocks) })
}

func TestNodesAdmitEachAssociatedBlockOnce(t *testing.T) {
	u := quiet.enter(t)
	u.churnVPCBlocks()
	port := freeNodePort()
	service := withoutSecurityGroups("web", port)
	u.apply(service)
	u.check(same("the NLB's groups", u.awaitNodePort(port).nlb().SecurityGroups, nil))
	u.awaitNodesAdmit(port, associatedBlocks)

	u.annotate("web", "service.beta.kubernetes.io/load-balancer-source-ranges=10.0.1.2/16, "+
		"10.0.0.0/16,192.168.1.9/24,192.168.1.0/24,192.168.1.0/24")
	u.awaitNodesAdmit(port, []string{"10.0.0.0/16", "192.168.1.0/24"})
	u.awaitNodePort(port)

	u.kubectl("delete", "service", "web", "--timeout="+patience.String())
	u.awaitNodesAdmit(port, nil)
	for _, call := range u.AWS.Calls() {
		if call.Action == "AuthorizeSecurityGroupIngress" && call.Error == "InvalidParameterValue" {
			t.Errorf("EC2 refused %v", call.Params)
		}
	}
}

func TestSourceRangesThatRepeatAreMerged(t *testing.T) {
	u := busy.enter(t)
	service := balanced("web", ipTargets)
	service.Spec.LoadBalancerSourceRanges = []string{
		"10.0.1.2/16", "10.0.0.0/16", "192.168.1.9/24", "192.168.1.0/24", "192.168.1.0/24",
	}
	u.apply(service, app("web", 1))
	group := u.awaitServing("web", webRoutes(u.pods("web", 1))).SecurityGroups[0]
	before := u.writes()
	u.awaitSweep("web")
	u.check(
		same("admitted blocks", admittedBlocks(group, 80), []string{"10.0.0.0/16", "192.168.1.0/24"}),
		same("writes after a sweep", u.writes(), before),
		u.neverRefused("InvalidParameterValue"), u.neverRefused("InvalidPermission.Duplicate"),
	)
}
