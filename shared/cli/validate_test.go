package cli

import (
	"strings"
	"testing"

	"nlbsync.dev/nlbsync/shared/manifest"
)

func TestValidateNotesThatAGroupNeedsConsent(t *testing.T) {
	const arn = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/theirs/0123456789abcdef"
	set := &manifest.Set{Namespace: "shop"}
	set.Add("-", strings.NewReader(`
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    service.beta.kubernetes.io/actions.TCP-80: |
      {"type": "forward", "forwardConfig": {"baseServiceWeight": 0, "targetGroups": [{"targetGroupARN": "`+arn+`", "weight": 1}]}}
spec: {type: LoadBalancer, loadBalancerClass: nlbsync.dev/nlb, ports: [{port: 80}]}
`), false)
	report, err := validateSet(set, false)
	if err != nil || len(report.Errors)+len(report.Warnings) > 0 || len(report.Notes) != 1 {
		t.Fatalf("got %+v, %v", report, err)
	}
	for _, phrase := range []string{arn, `"shop"`, "nlbsync.dev/allow/CLUSTER"} {
		if !strings.Contains(report.Notes[0].Message, phrase) {
			t.Errorf("the note lacks %s: %s", phrase, report.Notes[0].Message)
		}
	}
}
