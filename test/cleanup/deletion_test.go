package cleanup

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/names"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

// forcedDeletions remove "web" without waiting for its finalizer.
var forcedDeletions = map[string]func(world){
	"seen by the forwarder": func(w world) { w.ForceDelete("web") },
	"unseen":                func(w world) { w.vanish("web") },
}

func TestMissingFinalizerIsPutBack(t *testing.T) {
	w := serving(t, ip)
	w.Kube.EditService(Key("web"), func(service *corev1.Service) { service.Finalizers = []string{"example.com/other"} })
	w.Run(5 * time.Second)
	if got := w.Service("web").Finalizers; !slices.Equal(got, []string{"example.com/other", names.Finalizer}) {
		t.Errorf("the finalizers are %v", got)
	}
}

func TestForceDeletedServiceIsCleanedUpWithoutTheSweep(t *testing.T) {
	w := serving(t, ip)
	w.Sweep = false
	w.ForceDelete("web")
	w.Run(time.Minute)
	w.MustEqual(nil)
}

func TestDeletedNamespaceIsCleanedUpWhateverTheCap(t *testing.T) {
	w := newWorld(t, Options{Seed: 1})
	services := numbered(w.Config.Cleanup.MaxOrphans + 2)
	w.serve(ip, services...)
	for _, name := range services {
		w.Scale(name, 0)
		w.Delete(name)
	}
	w.Run(2 * time.Minute)
	w.mustBeGone(services...)
	w.MustEqual(nil)
}

func TestFinalizerWaitsForLingeringInterfaces(t *testing.T) {
	delays := ShortDelays()
	delays.InterfaceLinger = 10 * time.Minute
	w := newWorld(t, Options{Seed: 1, AWS: awssim.Options{Delays: delays}})
	w.serve(nil, "web")
	group := w.securityGroup("web").Name
	w.Delete("web")
	w.Run(9 * time.Minute)
	w.MustSay("web", "Deleting", group, "network interfaces")
	w.Run(7 * time.Minute)
	w.mustBeGone("web")
	w.MustEqual(nil)
}

func TestEndpointServiceBlocksDeletionWhileListenersServe(t *testing.T) {
	each(t, map[string]Annotations{"ip": ip, "instance": nil}, func(t *testing.T, annotations Annotations) {
		w := serving(t, annotations)
		id, unblock := w.exposeByPrivateLink("web")
		before := w.resources("web")
		w.Delete("web")
		w.Run(time.Hour)
		w.MustSay("web", "DeletionBlocked", id, w.Balancer("web").Name)
		w.mustHave(before, "web")
		w.mustReachPods("web")

		// Serving on means following the pods and nodes too.
		for _, name := range w.NodeNames() {
			w.AddNode()
			w.RemoveNode(name)
		}
		w.Scale("web", 2)
		w.Run(2 * time.Minute)
		w.mustReachPods("web")

		unblock()
		w.Run(7 * time.Minute)
		w.mustBeGone("web")
		w.MustEqual(nil)
	})
}

func TestServiceRecreatedWhileDeletionIsBlockedGetsItsBalancerBack(t *testing.T) {
	w := serving(t, ip)
	hostname := w.Hostname("web")
	_, unblock := w.exposeByPrivateLink("web")
	w.Delete("web")
	w.Settle()
	w.ForceDelete("web")
	w.serve(ip, "web")
	unblock()
	w.Run(ample)
	w.mustKeepHostname("web", hostname)
	w.Finish()
}

func TestRetainEndsABlockedDeletion(t *testing.T) {
	w := serving(t, ip)
	before := w.resources("web")
	w.exposeByPrivateLink("web")
	w.Delete("web")
	w.Settle()
	w.MustSay("web", "DeletionBlocked", "nlbsync.dev/deletion-policy: Retain")
	w.Annotate("web", retain)
	w.Settle()
	w.mustBeRetained(before)
}

// A blocker takes hold of something of web's, and returns the words that must name it and how to let go.
type blocker func(w world) (phrases []string, release func())

var blockers = map[string]blocker{
	"a node rule names the security group": func(w world) ([]string, func()) {
		nodes, own := w.Network.NodeSecurityGroup, w.securityGroup("web").ID
		rule := w.admit(nodes, 22, own, nil)
		return []string{own, nodes}, func() { w.revoke(nodes, rule) }
	},
	"an interface has the security group": func(w world) ([]string, func()) {
		id := byHand(w, w.EC2.CreateNetworkInterface, &ec2.CreateNetworkInterfaceInput{
			SubnetId: &w.Network.Zones[0].PrivateSubnet, Groups: []string{w.securityGroup("web").ID},
		}).NetworkInterface.NetworkInterfaceId
		return []string{*id}, func() {
			byHand(w, w.EC2.DeleteNetworkInterface, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: id})
		}
	},
	"another load balancer has the security group": func(w world) ([]string, func()) {
		theirs := w.makeBalancer("theirs", nil, w.securityGroup("web").ID)
		return []string{"the load balancer theirs"}, func() { w.deleteBalancer(theirs) }
	},
	"another load balancer forwards to the target group": func(w world) ([]string, func()) {
		group := w.group("web")
		w.deleteListener(w.listener("web").ARN)
		theirs := w.makeBalancer("theirs", nil)
		listener := w.makeListener(theirs, 80, group.ARN, nil)
		return []string{group.Name, theirs}, func() { w.deleteListener(listener) }
	},
	"the load balancer has lost its tags": func(w world) ([]string, func()) {
		arn := w.Balancer("web").ARN
		w.removeTag(arn, names.TagService)
		return []string{arn}, func() { w.deleteBalancer(arn) }
	},
}

func TestBlockedDeletionNamesTheBlockerAndFinishesOnceItGoes(t *testing.T) {
	each(t, blockers, func(t *testing.T, block blocker) {
		w := serving(t, ip)
		phrases, release := block(w)
		w.Delete("web")
		w.Run(ample)
		w.MustSay("web", "DeletionBlocked", phrases...)
		release()
		w.Run(ample)
		w.mustBeGone("web")
		w.MustEqual(nil)
	})
}

func TestARuleThatNamesItsOwnGroupIsNoBlocker(t *testing.T) {
	w := serving(t, ip)
	own := w.securityGroup("web").ID
	w.admit(own, 22, own, nil)
	w.Delete("web")
	if w.RunUntil(2*time.Minute, func() bool { return w.Ready("web").Reason == "DeletionBlocked" }) {
		t.Fatalf("the Service says %s", w.Ready("web").Message)
	}
	w.mustBeGone("web")
}
