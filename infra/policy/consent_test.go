package policy_test

import (
	"encoding/json"
	"testing"

	"nlbsync.dev/nlbsync/infra/policy"
	"nlbsync.dev/nlbsync/sandbox/iamsim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/topology"
)

func TestNoRoleSetsOrRemovesTheConsentTag(t *testing.T) {
	const clusterTag, tagKeys = "aws:ResourceTag/" + names.TagCluster, "aws:TagKeys"
	prod := policy.Scope{
		Partition: "aws-cn", Region: "cn-north-1", Account: "111122223333", Table: "records", Cluster: "prod",
	}
	policies := []policy.Document{prod.ForwarderPolicy()}
	for _, function := range topology.Functions {
		policies = append(policies, prod.FunctionPolicy(function.Name))
	}
	// tries counts the requests with this key that some role may make, on anyone's target group or on a new one.
	tries := func(key string) (allowed int) {
		for _, document := range policies {
			e := asTagsRole(t, document, prod)
			for _, action := range []string{"AddTags", "RemoveTags", "CreateTargetGroup"} {
				action = "elasticloadbalancing:" + action
				for _, context := range []map[string][]string{
					{tagKeys: {key}},
					{tagKeys: {key}, clusterTag: {"prod"}},
					{tagKeys: {key, names.TagSettings + "1"}, clusterTag: {"prod"}},
					{
						tagKeys: {key, names.TagCluster}, "aws:RequestTag/" + names.TagCluster: {"prod"},
						"elasticloadbalancing:CreateAction": {"CreateTargetGroup"},
					},
				} {
					group := prod.ARN("elasticloadbalancing", "targetgroup/web/3")
					if e.Allows("tags", simcall.Access{Action: action, Resource: group, Context: context}) {
						allowed++
					}
				}
			}
		}
		return allowed
	}
	if tries("team") == 0 {
		t.Fatal("no role may set any tag, so this test shows nothing")
	}
	for _, cluster := range []string{"prod", "other"} {
		if allowed := tries(names.TagAllow + cluster); allowed > 0 {
			t.Errorf("%d requests may change the consent for %s", allowed, cluster)
		}
	}
}

func asTagsRole(t *testing.T, document policy.Document, scope policy.Scope) *iamsim.Evaluator {
	t.Helper()
	text, err := json.Marshal(document)
	if err != nil {
		t.Fatal(err)
	}
	e, err := iamsim.FromTemplate([]byte(`{"Resources": {"TagsRole": {"Type": "AWS::IAM::Role",
		"Properties": {"Policies": [{"PolicyDocument": `+string(text)+`}]}}}}`), scope)
	if err != nil {
		t.Fatal(err)
	}
	return e
}
