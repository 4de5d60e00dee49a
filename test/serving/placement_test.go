package serving

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/test/harness"
)

// handWrite gives "web" ip targets and a slice with that one endpoint, on port 5432.
func (w *world) handWrite(endpoint discoveryv1.Endpoint, selects bool) {
	w.customised = true
	service, family := harness.NewService(web, ip(nil), tcp(80, 5432)), discoveryv1.AddressTypeIPv4
	if strings.Contains(endpoint.Addresses[0], ":") {
		family, service.Spec.IPFamilies = discoveryv1.AddressTypeIPv6, []corev1.IPFamily{corev1.IPv6Protocol}
		harness.SetAnnotations(service, annotations{"ip-address-type": "dualstack"})
	}
	if !selects {
		service.Spec.Selector = nil
	}
	w.Apply(service)
	port := w.Service(web).Spec.Ports[0]
	w.Kube.PutSlice(&discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: harness.Namespace, Name: "by-hand", Labels: map[string]string{discoveryv1.LabelServiceName: web},
		},
		AddressType: family, Endpoints: []discoveryv1.Endpoint{endpoint},
		Ports: []discoveryv1.EndpointPort{{Name: &port.Name, Protocol: &port.Protocol, Port: new(int32(5432))}},
	})
	w.converge()
}

func bare(address string) discoveryv1.Endpoint {
	return discoveryv1.Endpoint{Addresses: []string{address}}
}

func (w *world) addInterface(subnet string, groups ...string) (address string) {
	in := &ec2.CreateNetworkInterfaceInput{SubnetId: &subnet, Groups: groups}
	return *call(w, w.EC2.CreateNetworkInterface, in).NetworkInterface.PrivateIpAddress
}

func TestABareAddressGetsItsRuleOnTheClustersGroups(t *testing.T) {
	onNode := func(address func(w *world, node *harness.Node) string) func(w *world) (string, string) {
		return func(w *world) (string, string) {
			group := w.addSecurityGroup("untagged")
			return address(w, w.AddNode(group)), group
		}
	}
	assigned := func(ipv6 bool) func(w *world, node *harness.Node) string {
		return func(w *world, node *harness.Node) string {
			address, err := w.AWS.AssignPodAddress(node.ID, ipv6)
			w.Must(err)
			return address
		}
	}
	for name, arrange := range map[string]func(w *world) (address, group string){
		"a node's own":        onNode(func(_ *world, node *harness.Node) string { return node.PrivateIP }),
		"a secondary address": onNode(assigned(false)),
		"IPv6":                onNode(assigned(true)),
		"in an IPv4 prefix": onNode(func(w *world, n *harness.Node) string {
			return w.AWS.DelegatePrefix(n.InterfaceID, false)
		}),
		"in an IPv6 prefix": onNode(func(w *world, n *harness.Node) string {
			return w.AWS.DelegatePrefix(n.InterfaceID, true)
		}),
		"on Auto Mode": onNode(func(w *world, node *harness.Node) string {
			w.AWS.HandToAutoMode(node.ID)
			return node.PrivateIP
		}),
		"in a secondary block, behind the nodes' group": func(w *world) (string, string) {
			call(w, w.EC2.AssociateVpcCidrBlock, &ec2.AssociateVpcCidrBlockInput{
				VpcId: &w.Network.VPCID, CidrBlock: new("100.64.0.0/16"),
			})
			return w.addInterface(w.addSubnet("a", "100.64.0.0/20"), w.Network.NodeSecurityGroup), w.Network.NodeSecurityGroup
		},
		"behind a tagged group": func(w *world) (string, string) {
			group := w.addSecurityGroup("tagged", clusterTag+"=shared")
			return w.addInterface(w.privateSubnets()[0], w.addSecurityGroup("other"), group), group
		},
		"behind a group that the stack names": func(w *world) (string, string) {
			w.Config.NodeSecurityGroups = []string{w.addSecurityGroup("named")}
			return w.addInterface(w.privateSubnets()[0], w.Config.NodeSecurityGroups...), w.Config.NodeSecurityGroups[0]
		},
		"a pod's own interface": func(w *world) (string, string) {
			group := w.addSecurityGroup("pods")
			eni := w.AWS.CreatePodInterface(w.privateSubnets()[1], group)
			w.AddPod(harness.Pod{App: "other", Address: eni.PrivateIP, Annotations: map[string]string{
				"vpc.amazonaws.com/pod-eni": fmt.Sprintf(`[{"eniId":%q,"privateIp":%q}]`, eni.ID, eni.PrivateIP),
			}})
			return eni.PrivateIP, group
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{})
			address, group := arrange(w)
			w.handWrite(bare(address), false)
			same(w, "rules", w.Rules(group), "tcp 5432-5432 from shared")
			w.mustLackEvent("TargetRuleNotManaged")
			w.MustLeaveNothing()
		})
	}
}

func TestAnotherTeamsGroupIsNeverOpened(t *testing.T) {
	for name, c := range map[string]struct {
		selects bool
		forge   func(w *world, endpoint *discoveryv1.Endpoint)
	}{
		"without a selector": {false, func(*world, *discoveryv1.Endpoint) {}},
		"with a selector":    {true, func(*world, *discoveryv1.Endpoint) {}},
		"with a node's name": {false, func(w *world, e *discoveryv1.Endpoint) { e.NodeName = &w.NodeNames()[0] }},
		"with a pod's name": {true, func(w *world, e *discoveryv1.Endpoint) {
			e.TargetRef = &corev1.ObjectReference{Kind: "Pod", Name: w.AddPod(harness.Pod{App: "other"}).Name}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options{Sweep: true})
			database := w.addSecurityGroup("database")
			endpoint := bare(w.addInterface(w.privateSubnets()[0], database))
			c.forge(w, &endpoint)
			w.handWrite(endpoint, c.selects)
			same(w, "rules", append(w.Rules(database), w.nodeRules()...))
			w.MustHaveEvent(web, "TargetRuleNotManaged", "on "+database+": tcp 5432 from "+w.Network.SharedSecurityGroup)

			w.tag(database, clusterTag+"=shared")
			w.await("the rule", func() bool { return len(w.Rules(database)) == 1 })
			w.MustLeaveNothing()
		})
	}
}

func TestAnAddressOutsideTheVPCNeedsNoRule(t *testing.T) {
	for _, namesNode := range []bool{false, true} {
		w, endpoint := newWorld(t, options{}), bare("172.20.0.5")
		if namesNode {
			endpoint.NodeName = &w.NodeNames()[0]
		}
		w.handWrite(endpoint, false)
		equal(w, "zone", w.group(80).Targets[0].Zone, "all")
		same(w, "rules", w.nodeRules())
		w.mustLackEvent("TargetSkipped")
	}
}

func TestAFargatePodIsPlacedByItsAddress(t *testing.T) {
	w := newWorld(t, options{})
	node := w.AddNode()
	node.Object.Spec.ProviderID = "aws:///us-east-1a/0123/fargate-ip-10-0-70-7.ec2.internal"
	w.Kube.PutNode(node.Object)
	w.AddPod(harness.Pod{App: web, Node: node.Name, Address: "10.0.70.7"})
	w.submit(ip(nil))
	w.Settle()
	w.MustHaveEvent(web, "TargetSkipped", "10.0.70.7")

	group := w.addSecurityGroup("pods")
	call(w, w.EC2.CreateNetworkInterface, &ec2.CreateNetworkInterfaceInput{
		SubnetId: &w.privateSubnets()[0], Groups: []string{group}, PrivateIpAddress: new("10.0.70.7"),
	})
	w.await("a path", func() bool { return len(w.reached(80)) == 1 })
	same(w, "rules", w.Rules(group), "tcp 8080-8080 from shared")
}

func TestAutoModeNodesGetTheirRule(t *testing.T) {
	for _, targetType := range []string{"ip", "instance"} {
		w := newWorld(t, options{Nodes: -1})
		w.AWS.HandToAutoMode(w.AddNode().ID)
		w.create(annotations{"nlb-target-type": targetType})
		w.mustServe(80)
	}
}

func TestABareAddressBringsItsZone(t *testing.T) {
	w := newWorld(t, options{})
	subnet := w.addSubnet("d", "10.0.224.0/20")
	w.handWrite(bare(w.addInterface(subnet, w.Network.NodeSecurityGroup)), false)
	w.MustHaveEvent(web, "ZoneNotEnabled", "us-east-1d")
}
