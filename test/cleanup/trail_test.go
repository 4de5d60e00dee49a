package cleanup

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	cleanup "nlbsync.dev/nlbsync/functions/cleanup/worker"
	"nlbsync.dev/nlbsync/functions/runner"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/topology"
)

// User agents as CloudTrail records them.
const (
	console = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	sdk     = "aws-sdk-go-v2/1.39.0 ua/2.1 os/linux lang/go#1.25 md/GOOS#linux md/GOARCH#arm64 " +
		"exec-env/AWS_Lambda_provided.al2023 api/elasticloadbalancingv2#1.50.0"
)

// trail is a CloudTrail record as EventBridge delivers it.
func trail(action, userAgent, parameters string, ids ...any) string {
	service := "elasticloadbalancing"
	if strings.Contains(action, "SecurityGroup") || action == "DeleteTags" {
		service = "ec2"
	}
	return fmt.Sprintf(
		`{"version":"0","id":"6a7e8feb-b491-4cf7-a9f1-bf3703467718","detail-type":"AWS API Call via CloudTrail",
"source":"aws.%[1]s","account":"123456789012","time":"2026-01-01T00:10:00Z","region":"us-east-1","resources":[],
"detail":{"eventVersion":"1.10","userIdentity":{"type":"AssumedRole",
"arn":"arn:aws:sts::123456789012:assumed-role/Admin/pat","accountId":"123456789012",
"sessionContext":{"sessionIssuer":{"type":"Role","arn":"arn:aws:iam::123456789012:role/Admin","userName":"Admin"}}},
"eventTime":"2026-01-01T00:10:00Z","eventSource":"%[1]s.amazonaws.com","eventName":%[2]q,
"awsRegion":"us-east-1","sourceIPAddress":"192.0.2.7",
"userAgent":%[3]q,"requestParameters":%[4]s,"responseElements":null,"readOnly":false,"eventType":"AwsApiCall",
"managementEvent":true}}`,
		service, action, userAgent, fmt.Sprintf(parameters, ids...))
}

const (
	listenerParameters = `{"listenerArn":%q}`
	revokeParameters   = `{"groupId":%q,"ipPermissions":{},` +
		`"securityGroupRuleIds":{"items":[{"securityGroupRuleId":"sgr-0123456789abcdef0"}]}}`
)

// trailOf holds, by drift, the record that it leaves.
var trailOf = map[string]func(world) string{
	"listener deleted": func(w world) string {
		return trail("DeleteListener", console, listenerParameters, w.listener("web").ARN)
	},
	"load balancer deleted": func(w world) string {
		// JSON allows an escaped slash.
		return strings.ReplaceAll(trail("DeleteLoadBalancer", sdk, `{"loadBalancerArn":%q}`, w.Balancer("web").ARN), "/",
			`\/`)
	},
	"target removed": func(w world) string {
		group := w.group("web")
		return trail("DeregisterTargets", sdk+" app/nlbsync-helper", `{"targetGroupArn":%q,"targets":[{"id":%q,`+
			`"port":8080}]}`, group.ARN, group.Targets[0].ID)
	},
	"tag changed": func(w world) string {
		return trail("AddTags", console, `{"resourceArns":[%q],"tags":[{"key":"team","value":"b"}]}`, w.Balancer("web").ARN)
	},
	"security group's tag removed": func(w world) string {
		return trail("DeleteTags", console, `{"resourcesSet":{"items":[{"resourceId":%q}]},`+
			`"tagSet":{"items":[{"key":"team"}]}}`, w.securityGroup("web").ID)
	},
	"client rule revoked": func(w world) string {
		return trail("RevokeSecurityGroupIngress", console, revokeParameters, w.securityGroup("web").ID)
	},
	"node rule revoked": func(w world) string {
		return trail("RevokeSecurityGroupIngress", console, revokeParameters, w.Network.NodeSecurityGroup)
	},
}

func TestCloudTrailRecordTriggersAnImmediateRepair(t *testing.T) {
	for name, recordOf := range trailOf {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := serving(t, elaborate)
			w.Sweep = false
			want, body := w.Describe(), recordOf(w)
			disturb := drifts[name]
			if disturb == nil {
				disturb = destructions[name]
			}
			phrases := disturb(w)
			w.sendToCleanup(body)
			w.Run(10 * time.Second)
			w.MustEqual(want)
			w.MustHaveEvent("web", "DriftRepaired", phrases...)
			w.Finish()
		})
	}
}

func TestCloudTrailRecordsThatNeedNoRepairCostNoCall(t *testing.T) {
	each(t, map[string]func(world) string{
		"our own call": func(w world) string {
			return trail("ModifyListener", sdk+" app/nlbsync m/E", listenerParameters, w.listener("web").ARN)
		},
		"a failed call": func(w world) string {
			return strings.Replace(trailOf["listener deleted"](w), `"readOnly"`, `"errorCode":"AccessDenied","readOnly"`, 1)
		},
		"another's resource": func(w world) string {
			return trail("DeleteListener", console, listenerParameters, w.listener("web").ARN+"0")
		},
		"no parameters": func(world) string { return trail("DeleteListener", console, "null") },
	}, func(t *testing.T, recordOf func(world) string) {
		w := serving(t, ip)
		w.Sweep = false
		w.Run(time.Minute)
		w.Calls = nil
		w.sendToCleanup(recordOf(w))
		w.Run(time.Hour)
		w.mustNotHaveCalled("")
		w.MustHaveNoDeadLetters()
	})
}

func TestOthersChangesShareOneReadOfTheRecordsAMinute(t *testing.T) {
	w := serving(t, ip)
	w.Sweep = false
	w.Run(time.Minute)
	queries := 0
	warm := runner.Handler{Worker: cleanup.Worker{}, Env: w.EnvWith(string(topology.Cleanup),
		func(_ context.Context, call simcall.Call, perform func() error) error {
			if call.Action == "Query" {
				queries++
			}
			return perform()
		})}
	hear := func(body string) {
		_, err := warm.Invoke(ctx, []byte(body))
		w.Must(err)
	}
	theirs := trail("RegisterTargets", sdk, `{"targetGroupArn":%q,"targets":[{"id":"i-1"}]}`, w.group("web").ARN+"0")
	hear(theirs)
	oneRead := queries
	for range 50 {
		w.Run(time.Second)
		hear(theirs)
	}
	if queries != oneRead {
		t.Errorf("51 changes to others' resources took %d queries, and one took %d", queries, oneRead)
	}

	repairs := func(drift string) {
		want, body := w.Describe(), trailOf[drift](w)
		drifts[drift](w)
		hear(body)
		w.Run(10 * time.Second)
		w.MustEqual(want)
	}
	repairs("node rule revoked")
	repairs("listener deleted")
	// The instance does not know the listener that the repair made, until its read has expired.
	w.Run(time.Minute)
	repairs("listener deleted")
}
