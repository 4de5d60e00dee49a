package plan_test

import (
	"context"
	"fmt"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/cmd/nlbsync/preview"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/test/harness"
)

func TestPlanRefusesAGroupWithoutConsent(t *testing.T) {
	ctx, w := context.Background(), harness.New(t, harness.Options{})
	out, err := w.ELB.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
		Name: new("theirs"), VpcId: &w.Network.VPCID, Protocol: "TCP", Port: new(int32(8080)), TargetType: "ip",
	})
	w.Must(err)
	arn := *out.TargetGroups[0].TargetGroupArn
	service := harness.NewService("web", harness.Annotations{"/actions.TCP-80": fmt.Sprintf(
		`{"type":"forward","forwardConfig":{"baseServiceWeight":0,"targetGroups":[{"targetGroupARN":%q,"weight":1}]}}`, arn),
	}, harness.TCP(80, 8080))
	if result := plan(t, w, service)[0]; result.Outcome != preview.Refused || result.Refusal.Reason != "ConsentRequired" ||
		len(result.Changes) > 0 {
		t.Fatalf("without the tag: %+v", result)
	}
	w.Must(w.Stack().Cloud.SetTags(ctx, arn, map[string]string{names.TagAllow + harness.Cluster: harness.Namespace}))
	if result := plan(t, w, service)[0]; result.Outcome != preview.Pending {
		t.Fatalf("with the tag: %+v", result)
	}
}
