package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func halfAndHalf(name, scheme string) *corev1.Service {
	service := balanced(name, scheme, prefix+"type=nlb-ip")
	service.Spec.LoadBalancerClass = nil
	for _, port := range []int{80, 443} {
		service.Annotations[fmt.Sprint("service.beta.kubernetes.io/actions.TCP-", port)] = fmt.Sprintf(
			`{"type": "forward", "forwardConfig": {
			"baseServiceWeight": 0,
			"targetGroups": [{"serviceName": "blue", "servicePort": %d, "weight": 50}, {"serviceName": "green",
			"servicePort": %[1]d, "weight": 50}],
			"targetGroupStickinessConfig": {"enabled": true, "durationSeconds": 15}}}`, port)
	}
	return service
}

// AWS lets a target group serve one load balancer only, and answers TargetGroupAssociationLimit otherwise.
func TestTwoNLBsShareWeightedBackends(t *testing.T) {
	u := busy.enter(t)
	u.apply(halfAndHalf("inside", private), halfAndHalf("outside", public), clusterIP("blue"), clusterIP("green"),
		app("blue", 1), app("green", 2))
	green := u.pods("green", 2)
	want := webRoutes(slices.Concat(u.pods("blue", 1), green))
	for service, scheme := range map[string]string{"inside": "internal", "outside": "internet-facing"} {
		nlb := u.awaitServing(service, want).nlb()
		u.check(same("scheme", nlb.Scheme, scheme))
		for _, listener := range nlb.Listeners {
			var weights []int32
			for _, forward := range listener.Forwards {
				if forward.Weight > 0 {
					weights = append(weights, forward.Weight)
				}
			}
			u.check(same("weights", weights, []int32{50, 50}), same("stickiness", listener.Sticky, true))
		}
		u.awaitEvent(service, "NoEffect", "durationSeconds")
	}

	want = webRoutes(slices.Concat(u.scale("blue", 3), green))
	u.awaitServing("inside", want)
	u.awaitServing("outside", want)

	verdict := u.guardTraffic(u.inAWS("outside").nlb())
	u.kubectl("delete", "service", "inside", "--timeout="+patience.String())
	u.awaitServing("outside", webRoutes(slices.Concat(u.scale("blue", 1), green)))
	u.check(verdict(), u.neverRefused("TargetGroupAssociationLimit"))
}

func (u *user) neverRefused(code string) (err error) {
	for _, call := range u.ourCalls() {
		if call.Error == code {
			err = errors.Join(err, fmt.Errorf("%s by %s got %s", call.Action, call.Caller, code))
		}
	}
	return err
}
