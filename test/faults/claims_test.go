package faults

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/sandbox/simcall"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

func TestTargetsAreClaimedBeforeTheyAreRegistered(t *testing.T) {
	w := serving(t, Options{}, ip)
	w.Apply(NewService("other", ip, TCP(80, 8081)))
	w.Scale("other", 1)
	w.Settle()
	w.Chaos.At = func(call simcall.Call) Fault {
		if call.Action == "RegisterTargets" {
			return KillAfter
		}
		return NoFault
	}
	// The new port serves at once through the other Service's rule, which must then outlive that Service.
	w.Apply(NewService("web", ip, TCP(80, 8080), TCP(81, 8081)))
	w.Run(20 * time.Second)
	w.Delete("other")
	w.Run(20 * time.Second)
	if len(w.Paths("web", 81, "tcp")) == 0 {
		t.Error("port 81 has no path")
	}
	w.Chaos.At = nil
	w.Finish()
}

func TestANewServicesTargetsAreClaimedBeforeItHasAHostname(t *testing.T) {
	w := serving(t, Options{}, ip)
	w.Scale("other", 1)
	w.Chaos.At = func(call simcall.Call) Fault {
		if call.Action == "RegisterTargets" {
			return KillAfter
		}
		return NoFault
	}
	w.Apply(NewService("other", ip, TCP(80, 8080)))
	w.Run(20 * time.Second)
	w.Delete("web")
	w.Run(30 * time.Second)
	if !slices.Contains(w.Rules(w.Network.NodeSecurityGroup), "tcp 8080-8080 from shared") {
		t.Error("the rule that the new targets serve through is gone")
	}
	w.Chaos.At = nil
	w.Finish()
}

func TestAGroupOnARenamedPortKeepsItsRuleAfterTheTableIsLost(t *testing.T) {
	w := guarded(t, Options{Sweep: true})
	named := func(port string) {
		service := NewService("web", ip, TCP(80, 0))
		service.Spec.Ports[0].TargetPort = intstr.FromString(port)
		w.Apply(service)
	}
	w.AddPod(Pod{App: "web", NamedPorts: map[string]int32{"old": 8080, "new": DeadPort}})
	named("old")
	w.Settle()
	named("new")
	w.Settle()
	w.Messages.EmptyTable()
	w.Run(6 * time.Minute)
	w.MustSay("web", "NewTargetsUnhealthy")
	if len(w.Paths("web", 80, "tcp")) != 1 {
		t.Error("the old target no longer serves")
	}
}

func TestHeldTargetsKeepTheirRuleAfterTheTableIsLost(t *testing.T) {
	for name, annotations := range map[string]Annotations{"valid": nil, "invalid": {"healthcheck-interval": "often"}} {
		t.Run(name, func(t *testing.T) {
			w := serving(t, Options{Sweep: true}, ip)
			w.Edit("web", func(service *corev1.Service) { service.Spec.Selector["app"] = "nothing" })
			w.Run(time.Second)
			w.Annotate("web", annotations)
			w.Messages.EmptyTable()
			w.RestartForwarder()
			w.Run(8 * time.Minute)
			if paths := w.Paths("web", 80, "tcp"); len(paths) != 3 {
				t.Errorf("of the 3 old targets, these serve: %v", paths)
			}
		})
	}
}

func TestNewInputEndsTheSlowPaceOfRetries(t *testing.T) {
	w := serving(t, Options{}, ip)
	// EC2 shows no interface of this node, so its pod's rule is retried ever more slowly.
	lost := w.AddPod(Pod{App: "web", Node: w.AddNode().Name})
	w.AWS.TerminateInstance(w.Node(lost.Node).ID)
	w.Run(20 * time.Minute)
	w.MustHaveEvent("web", "TargetSkipped")
	w.AddPod(Pod{App: "web", Node: w.NodeNames()[0]})
	w.Run(time.Second)
	w.Calls = nil
	w.Run(w.Config.Timing.Poll.Std() + time.Second)
	if countCalls(w, "DescribeNetworkInterfaces") == 0 {
		t.Error("a target that came without an interface would wait minutes for its rule")
	}
}

func TestAClaimWithdrawnBeforeItsAcknowledgementLeavesNoRule(t *testing.T) {
	w := serving(t, Options{}, ip)
	// No wake reaches the Service's own worker for rules, so the pass for another Service grants its claim.
	stuck := true
	w.Chaos.At = func(call simcall.Call) Fault {
		if stuck && wakesRulesOfWeb(call) {
			return ServerError
		}
		return NoFault
	}
	w.Apply(NewService("web", ip, TCP(80, 8081)))
	w.Run(5 * time.Second)
	w.Apply(NewService("other", nil, TCP(80, 8080)))
	w.Run(5 * time.Second)
	if !slices.Contains(w.Rules(w.Network.NodeSecurityGroup), "tcp 8081-8081 from shared") {
		t.Fatal("the claim was not granted, so nothing could leak")
	}
	w.Apply(NewService("web", ip, TCP(80, 8080)))
	w.Run(5 * time.Second)
	stuck = false
	w.Finish()
}

// TestNoRuleIsRevokedWhereverTheTableIsLost empties the table before each call of a change that narrows node rules.
func TestNoRuleIsRevokedWhereverTheTableIsLost(t *testing.T) {
	t.Parallel()
	for point, reached := 0, true; reached; point++ {
		w := serving(t, Options{}, ip)
		w.Apply(NewService("other", nil, TCP(80, 8080)))
		w.Settle()
		seen := 0
		w.Chaos.At = func(simcall.Call) Fault {
			if seen++; seen-1 == point {
				w.Messages.EmptyTable()
			}
			return NoFault
		}
		w.Apply(NewService("other", nil, TCP(81, 8080)))
		w.Run(5 * time.Second)
		if reached = seen > point; len(w.Paths("web", 80, "tcp")) != 3 {
			t.Fatalf("with the table lost before call %d, another Service's port is down", point)
		}
	}
}

// TestANewServiceServesWhereverTheTableIsLost includes a loss between storing the endpoints and announcing them.
func TestANewServiceServesWhereverTheTableIsLost(t *testing.T) {
	t.Parallel()
	for point := range 30 {
		w := guarded(t, Options{Sweep: true})
		w.Scale("web", 1)
		w.Settle()
		seen := 0
		w.Chaos.At = func(simcall.Call) Fault {
			if seen++; seen-1 == point {
				w.Messages.EmptyTable()
			}
			return NoFault
		}
		w.Apply(NewService("web", ip, TCP(80, 8080)))
		w.Run(10 * time.Minute)
		if len(w.Paths("web", 80, "tcp")) != 1 {
			t.Fatalf("with the table lost before call %d, the port has no path", point)
		}
	}
}

func TestASlowWriterSparesARuleThatWasClaimedMeanwhile(t *testing.T) {
	t.Run("from the shared group", func(t *testing.T) { claimDuringASlowPass(t, ip) })
	t.Run("from the VPC", func(t *testing.T) {
		claimDuringASlowPass(t, Annotations{
			"nlb-target-type": "ip", "disable-nlb-sg": "true", "healthcheck-port": "8081",
			"target-group-attributes": "preserve_client_ip.enabled=true",
		})
	})
}

func claimDuringASlowPass(t *testing.T, annotations Annotations) {
	w := New(t, Options{})
	w.Scale("other", 1)
	w.Apply(NewService("web", annotations, TCP(80, 8080)))
	w.Apply(NewService("other", annotations, TCP(80, 8080)))
	w.Settle()
	// Once the writer has read the claims, web gets its first pod, which turns healthy during one slow call.
	added := false
	w.Chaos.Latency = func(call simcall.Call) time.Duration {
		if call.Action == "DescribeSecurityGroupRules" && !added {
			added = true
			w.Scale("web", 1)
			return 12 * time.Second
		}
		return 0
	}
	w.Scale("other", 0)
	w.Settle()
	if w.MustNeedNoException(); !added || len(w.Paths("web", 80, "tcp")) != 1 {
		t.Errorf("the writer ran: %t; paths %v", added, w.Paths("web", 80, "tcp"))
	}
}

func TestARuleStaysForATargetThatCannotBePlaced(t *testing.T) {
	w := New(t, Options{})
	w.Scale("other", 1)
	w.Apply(NewService("other", ip, TCP(80, 8080)))
	w.Apply(NewService("web", ip, TCP(80, 8080)))
	w.Settle()
	// Both of the node's groups have the cluster's tag. Its pod serves through the other Service's rule.
	w.AddPod(Pod{App: "web", Node: w.AddNode(w.Network.NodeSecurityGroup, secondNodeGroup(w)).Name})
	w.Settle()
	w.MustSay("web", "NodeSecurityGroupUnclear")
	w.Delete("other")
	w.Settle()
	if len(w.Paths("web", 80, "tcp")) != 1 {
		t.Error("the target no longer serves")
	}
	w.Edit("web", func(service *corev1.Service) { service.Spec.Selector["app"] = "nothing" })
	if w.Run(2 * time.Minute); len(w.Paths("web", 80, "tcp")) != 1 {
		t.Error("the target no longer serves while it is held")
	}
	w.Scale("web", 0)
	w.Settle()
	if left := w.Rules(w.Network.NodeSecurityGroup); len(left) > 0 {
		t.Errorf("with the target gone, %v stays", left)
	}
}

func TestAClaimThatCameAndWentDuringAWaitLeavesNoRule(t *testing.T) {
	w := serving(t, Options{}, ip)
	second := secondNodeGroup(w)
	pod := Pod{App: "web", Node: w.AddNode(second).Name}
	w.HoldRuleWriter(time.Minute)
	w.Apply(NewService("web", ip, TCP(80, 8080), TCP(81, 8081)))
	w.Run(5 * time.Second)
	stuck := true
	w.Chaos.At = func(call simcall.Call) Fault {
		if stuck && wakesRulesOfWeb(call) {
			return ServerError
		}
		return NoFault
	}
	brief := w.AddPod(pod)
	w.Run(5 * time.Second)
	w.HoldRuleWriter(0)
	w.Apply(NewService("other", nil, TCP(80, 8080)))
	w.Run(5 * time.Second)
	if len(w.Rules(second)) < 2 {
		t.Fatalf("the brief claim was not granted, so nothing could leak: %v", w.Rules(second))
	}
	w.RemovePod(brief.Name)
	w.Run(35 * time.Second)
	stuck = false
	w.Settle()
	if left := w.Rules(second); slices.Contains(left, "tcp 8081-8081 from shared") {
		t.Errorf("with the pod gone, %v stays", left)
	}
}

func wakesRulesOfWeb(call simcall.Call) bool {
	send, ok := call.Input.(*sqs.SendMessageInput)
	return ok && strings.HasSuffix(*send.QueueUrl, "securitygroups") && strings.Contains(*send.MessageBody, "default/web")
}
