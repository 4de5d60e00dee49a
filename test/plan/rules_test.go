package plan_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/cmd/nlbsync/preview"
	"nlbsync.dev/nlbsync/test/harness"
)

func withRanges(name string, count int, annotations harness.Annotations) *corev1.Service {
	service := harness.NewService(name, annotations, harness.TCP(80, 8080), harness.TCP(443, 8443))
	for i := range count {
		service.Spec.LoadBalancerSourceRanges = append(service.Spec.LoadBalancerSourceRanges, fmt.Sprintf("10.%d.0.0/16", i))
	}
	return service
}

func TestPlanFollowsRulesOverGroupsAndRefusesWhatCannotFit(t *testing.T) {
	w := harness.New(t, harness.Options{})
	w.Scale("web", 1)
	w.Run(2 * time.Minute)
	for _, count := range []int{0, 70, 30, 121} {
		applyAsPlanned(t, w, withRanges("web", count, nil))
	}
	w.MustSay("web", "QuotaExceeded")

	groupless := withRanges("big", 30, harness.Annotations{"disable-nlb-sg": "true"})
	if result := plan(t, w, groupless)[0]; result.Outcome != preview.Refused || result.Refusal.Reason != "QuotaExceeded" {
		t.Fatalf("66 node rules are planned as %s (%v)", result.Outcome, result.Refusal)
	}
	applyAsPlanned(t, w, groupless)
}

func TestPlanShowsThatAnAddedRuleGoes(t *testing.T) {
	w := harness.New(t, harness.Options{})
	service := withRanges("web", 1, nil)
	applyAsPlanned(t, w, service)
	_, err := w.EC2.AuthorizeSecurityGroupIngress(context.Background(), &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId:    &w.Owned("web").SecurityGroups[0].ID,
		IpProtocol: new("tcp"), FromPort: new(int32(80)), ToPort: new(int32(80)), CidrIp: new("0.0.0.0/0"),
	})
	w.Must(err)
	changes := plan(t, w, service)[0].Changes
	if len(changes) != 1 || len(changes[0].Fields) != 1 ||
		!strings.Contains(fmt.Sprintf("%+v", changes[0].Fields[0]), "Before:tcp 80 from 0.0.0.0/0") {
		t.Errorf("the plan is %+v", changes)
	}
}
