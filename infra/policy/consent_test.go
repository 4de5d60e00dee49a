package policy

import (
	"encoding/json"
	"testing"

	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/topology"
)

func TestNoRoleSetsOrRemovesTheConsentTag(t *testing.T) {
	prod := scope
	prod.Cluster = "prod"
	policies := []Document{prod.ForwarderPolicy()}
	for _, function := range topology.Functions {
		policies = append(policies, prod.FunctionPolicy(function.Name))
	}
	// tries counts the requests with this key that some role may make, on anyone's target group or on a new one.
	tries := func(key string) (allowed int) {
		for _, policy := range policies {
			statements, err := json.Marshal(policy.Statement)
			if err != nil {
				t.Fatal(err)
			}
			e := evaluator(t, string(statements[1:len(statements)-1]))
			for _, action := range elb("AddTags", "RemoveTags", "CreateTargetGroup") {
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
