package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/topology"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

func redeliver(w *World, function topology.Name, body string) {
	w.Must(cloud.Send(background, w.Messages.SQS(User, nil).SendMessage, &sqs.SendMessageInput{
		QueueUrl: aws.String(w.Config.QueueURLPrefix + string(function)), MessageBody: &body,
	}))
}

// keepEvents collects the bodies of the ServiceChanged events that pass.
func keepEvents(w *World, into *[]string) {
	w.Chaos.Fate = func(_ string, body []byte) []time.Duration {
		if strings.Contains(string(body), `"ServiceChanged"`) {
			*into = append(*into, string(body))
		}
		return []time.Duration{0}
	}
}

func TestALateEventCannotBringALoadBalancerBack(t *testing.T) {
	w := guarded(t, Options{})
	var sent []string
	keepEvents(w, &sent)
	w.Apply(NewService("web", nil, TCP(80, 8080)))
	w.Settle()
	w.MustLeaveNothing()
	redeliver(w, topology.LoadBalancer, sent[0])
	w.Settle()
	w.MustEqual(nil)
}

func TestALateEventCannotBringALoadBalancerBackAfterTheTableIsLost(t *testing.T) {
	w := guarded(t, Options{})
	var sent []string
	keepEvents(w, &sent)
	w.Apply(NewService("web", nil, TCP(80, 8080)))
	w.Settle()
	w.MustLeaveNothing()
	w.Messages.EmptyTable()
	w.Run(3 * time.Minute)
	redeliver(w, topology.LoadBalancer, sent[0])
	w.Settle()
	w.MustEqual(nil)
}

func TestALateEventOfASuccessorWhoseDeletionWasLostBuildsNothing(t *testing.T) {
	w := serving(t, Options{}, nil)
	w.MustLeaveNothing()
	var held []string
	holdServiceEvents(w, &held)
	w.Apply(NewService("web", nil, TCP(80, 8080)))
	w.Run(time.Second)
	w.ForceDelete("web")
	w.Run(3 * time.Minute)
	redeliver(w, topology.LoadBalancer, held[0])
	w.Settle()
	w.MustEqual(nil)
}

func TestALateEventWaitsForAnInventory(t *testing.T) {
	for _, deleted := range []bool{true, false} {
		w := guarded(t, Options{Seed: 1})
		var held []string
		holdServiceEvents(w, &held)
		w.Apply(NewService("web", nil, TCP(80, 8080)))
		w.Run(time.Second)
		w.StopForwarder()
		if deleted {
			w.ForceDelete("web")
		}
		w.Chaos.Fate = nil
		w.Messages.EmptyTable()
		w.Run(3 * time.Minute)
		redeliver(w, topology.LoadBalancer, held[0])
		w.Run(3 * time.Minute)
		w.MustEqual(nil)
		w.RestartForwarder()
		if w.Settle(); !deleted {
			w.MustBeReady("web")
		}
		w.Finish()
	}
}

func holdServiceEvents(w *World, held *[]string) {
	w.Chaos.Fate = func(_ string, body []byte) []time.Duration {
		if strings.Contains(string(body), `"ServiceChanged"`) || strings.Contains(string(body), `"ServiceDeleted"`) {
			*held = append(*held, string(body))
			return nil
		}
		return []time.Duration{0}
	}
}

func TestAnEventThatAnInventoryHasOvertakenStillCounts(t *testing.T) {
	w := guarded(t, Options{})
	var held []string
	holdServiceEvents(w, &held)
	w.Apply(NewService("web", nil, TCP(80, 8080)))
	w.Run(3 * time.Minute)
	redeliver(w, topology.LoadBalancer, held[0])
	w.Run(time.Minute)
	w.MustBeReady("web")
}

func TestADeposedLeaderCannotOutbidItsSuccessor(t *testing.T) {
	w := guarded(t, Options{})
	w.Apply(NewService("web", Annotations{"additional-resource-tags": "by=first"}, TCP(80, 8080)))
	w.Settle()
	var late []string
	w.Chaos.Fate = func(_ string, body []byte) []time.Duration {
		late = append(late, string(body))
		return nil
	}
	w.Annotate("web", Annotations{"additional-resource-tags": "by=deposed"})
	w.Run(time.Second)
	w.StopForwarder()
	w.Chaos.Fate = nil
	w.Annotate("web", Annotations{"additional-resource-tags": "by=first"})
	w.RestartForwarder()
	w.Run(5 * time.Second)
	w.Calls = nil
	redeliver(w, topology.LoadBalancer, late[0])
	w.Settle()
	if len(w.Calls) > 0 {
		t.Errorf("the late event led to %d calls", len(w.Calls))
	}
}

func TestAnHourOfThrottlingLeavesNoDeadLetter(t *testing.T) {
	for _, service := range []string{"elasticloadbalancing", "ec2", "dynamodb"} {
		w := guarded(t, Options{})
		w.Chaos.At = func(call simcall.Call) Fault {
			if call.Service == service {
				return Throttle
			}
			return NoFault
		}
		w.Apply(NewService("web", nil, TCP(80, 8080)))
		w.Run(time.Hour)
		w.MustHaveNoDeadLetters()
		if service != "dynamodb" {
			w.MustSay("web", "Retrying", "Throttling")
		}
		w.Chaos.At = nil
		w.Settle()
		w.MustBeReady("web")
	}
}

func TestABadMessageHoldsUpNoOther(t *testing.T) {
	w := guarded(t, Options{})
	var sent []string
	keepEvents(w, &sent)
	w.Apply(NewService("first", nil, TCP(80, 8080)))
	w.Settle()
	bad := []string{
		"{", `{"detail-type":"Surprise"}`, strings.Replace(sent[0], `"schema":1`, `"schema":2`, 1),
		strings.ReplaceAll(sent[0], Cluster, "other"),
	}
	for _, body := range bad {
		redeliver(w, topology.LoadBalancer, body)
	}
	w.Apply(NewService("second", nil, TCP(80, 8080)))
	w.Run(30 * time.Second)
	w.MustBeReady("second")
	w.Run((topology.MaxReceiveCount + 1) * topology.VisibilityTimeout)
	if dead := w.Messages.Messages(topology.DeadLetterQueue(topology.Queue(Cluster, topology.LoadBalancer))); len(
		dead) != len(bad) {
		t.Errorf("%d dead letters, want %d", len(dead), len(bad))
	}
}

func TestAWrongBusNameShowsOnTheService(t *testing.T) {
	w := guarded(t, Options{})
	w.Chaos.Drop = 1
	w.Apply(NewService("web", nil, TCP(80, 8080)))
	w.Run(3 * time.Minute)
	w.MustSay("web", "NoAnswer", w.Config.Bus)
	w.Chaos.Drop = 0
	w.Settle()
	w.MustBeReady("web")
}

func TestASelectorFlipOutlivesAForwarderRestart(t *testing.T) {
	w := guarded(t, Options{})
	w.AddBackends()
	service := NewService("web", ip, TCP(80, 8080))
	service.Spec.Selector["app"] = "blue"
	w.Apply(service)
	w.Settle()
	w.StopForwarder()
	service.Spec.Selector["app"] = "green"
	w.Apply(service)
	w.RestartForwarder()
	w.Finish()
	w.MustNeedNoException()
}

func TestTargetsThatAreStillBeingCheckedAreNotGivenUp(t *testing.T) {
	w := guarded(t, Options{})
	w.AddBackends()
	w.Apply(NewService("web", nil, TCP(80, 8080)))
	w.Run(3 * time.Second)
	w.Annotate("web", Annotations{"/actions.TCP-80": Weights(0, 50, 50)})
	w.Run(4 * time.Second)
	w.MustSay("web", "Switching", "once they are healthy")
	w.Finish()
}
