package core

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/convert"
	"nlbsync.dev/nlbsync/shared/names"
)

var (
	// waitingReasons are the Ready reasons that the forwarder writes itself while the functions have not answered.
	waitingReasons = []string{names.ReasonReconciling, convert.ReasonPublishFailed, convert.ReasonNoAnswer}
	// reasonPattern is what the API server accepts.
	reasonPattern = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_,:]{0,126}[A-Za-z0-9_])?$`)
)

// readiness is a Ready or Serving condition without its time. The zero value is no condition.
type readiness struct {
	status metav1.ConditionStatus
	events.Notice
}

func (r readiness) present() bool { return r.status != "" }

// display is the part of a Service's status that is ours.
type display struct {
	ready, serving readiness
	hostname       string
}

func readinessOf(object *corev1.Service) readiness { return conditionOf(object, names.ReadyCondition) }

func conditionOf(object *corev1.Service, kind string) readiness {
	condition := meta.FindStatusCondition(object.Status.Conditions, kind)
	if condition == nil {
		return readiness{}
	}
	return readiness{condition.Status, events.Notice{Reason: condition.Reason, Message: condition.Message}}
}

func displayOf(object *corev1.Service) display {
	return display{readinessOf(object), conditionOf(object, names.ServingCondition), convert.HostnameOf(object)}
}

func notReady(notice events.Notice) readiness { return readiness{metav1.ConditionFalse, clean(notice)} }

// clean makes a notice acceptable to the API server and safe for a terminal.
func clean(notice events.Notice) events.Notice {
	if !reasonPattern.MatchString(notice.Reason) {
		notice.Reason = "Unknown"
	}
	notice.Message = convert.Printable(notice.Message)
	return notice
}

// wantedReadiness returns the condition that a tracked Service should show.
func (f *Forwarder) wantedReadiness(s *service, object *corev1.Service) readiness {
	switch {
	case s.refusal != nil:
		return notReady(*s.refusal)
	case s.released() && object.DeletionTimestamp == nil:
		return readiness{}
	case s.endpoints.tooLarge != nil && !s.deleting():
		return notReady(*s.endpoints.tooLarge)
	case s.verdict != nil:
		ready := notReady(events.Notice{Reason: s.verdict.Reason, Message: s.verdict.Message})
		if s.verdict.Ready {
			ready.status = metav1.ConditionTrue
		}
		return ready
	}
	if cause := f.lastingFailure(PublishService, s.ref.Key); cause != "" {
		return notReady(f.publishFailed("this Service", cause))
	}
	if s.inherited {
		return s.settled
	}
	return notReady(f.whyWaiting(s))
}

func (f *Forwarder) whyWaiting(s *service) events.Notice {
	if cause := f.lastingFailure(PublishEndpoints, s.ref.Key); cause != "" {
		return f.publishFailed("this Service's endpoints", cause)
	}
	if cause := f.lastingFailure(PublishInventory, ""); cause != "" {
		return f.publishFailed("its inventory", cause)
	}
	if cause := f.lastingFailure(PublishNodes, ""); cause != "" {
		return f.publishFailed("the cluster's nodes", cause)
	}
	if f.echo.silent {
		return events.Notice{Reason: convert.ReasonNoAnswer, Message: fmt.Sprintf(
			"EventBridge accepts events for bus %q, but the functions do not answer, and a bus that does not exist drops "+
				"events silently. Check that the stack for cluster %q is deployed, that the forwarder's bus, region and status "+
				"queue URL match its outputs, and that it may read that queue.",
			f.config.Bus, f.config.ClusterName)}
	}
	if s.deleting() {
		return events.Notice{
			Reason: names.ReasonReconciling, Message: "Waiting for the functions to remove or retain the load balancer.",
		}
	}
	return events.Notice{Reason: names.ReasonReconciling, Message: "Waiting for the functions to apply the current spec."}
}

func (f *Forwarder) publishFailed(what, cause string) events.Notice {
	return events.Notice{Reason: convert.ReasonPublishFailed, Message: fmt.Sprintf(
		"The forwarder cannot publish %s to bus %q: %s. Check its AWS credentials, its events:PutEvents permission "+
			"and its route to EventBridge; it keeps trying.", what, f.config.Bus, cause)}
}

func adoptionRequired(object *corev1.Service) readiness {
	message := fmt.Sprintf("Another controller made this Service's load balancer, so nlbsync leaves it alone. "+
		"To take it over, run `nlbsync adopt %s`.", convert.RefOf(object).Key)
	if !convert.BelongsToAnother(object) {
		message = convert.LeftToCloudProvider
	}
	return notReady(events.Notice{Reason: names.ReasonAdoptionRequired, Message: message})
}

// setCondition sets or removes one of our conditions, and keeps the others.
func (f *Forwarder) setCondition(status *corev1.ServiceStatus, kind string, wanted readiness, generation int64) {
	status.Conditions = slices.Clone(status.Conditions)
	if !wanted.present() {
		meta.RemoveStatusCondition(&status.Conditions, kind)
		return
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: kind, Status: wanted.status, Reason: wanted.Reason, Message: wanted.Message,
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(f.config.Now()),
	})
}

func ingressFor(object *corev1.Service, hostname string) []corev1.LoadBalancerIngress {
	if hostname == "" {
		return nil
	}
	ingress := corev1.LoadBalancerIngress{Hostname: strings.ToLower(hostname)}
	for _, port := range convert.PortsOf(object) {
		ingress.Ports = append(ingress.Ports, corev1.PortStatus{Port: port.Port, Protocol: corev1.Protocol(port.Protocol)})
	}
	return []corev1.LoadBalancerIngress{ingress}
}
