package e2e_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/shared/names"
)

// awaitTags waits until the NLB, its two listeners and target groups, and its security group have these tags beside
// ours.
func (u *user) awaitTags(service string, want map[string]string) {
	u.t.Helper()
	u.eventually(func() error {
		all := u.inAWS(service).tags()
		problems := []error{isReady(u.service(service)), same("resources", len(all), 6)}
		for id, tags := range all {
			maps.DeleteFunc(tags, func(key, _ string) bool { return strings.HasPrefix(key, names.TagPrefix) })
			problems = append(problems, same("tags of "+id, tags, want))
		}
		return errors.Join(problems...)
	})
}

func (u *user) tagByHand(id, key, value string) {
	u.t.Helper()
	if strings.HasPrefix(id, "arn:") {
		u.ok(u.elb.AddTags(ctx, &elb.AddTagsInput{
			ResourceArns: []string{id}, Tags: []elbtypes.Tag{{Key: &key, Value: &value}},
		}))
	} else {
		u.ok(u.ec2.CreateTags(ctx, &ec2.CreateTagsInput{
			Resources: []string{id}, Tags: []ec2types.Tag{{Key: &key, Value: &value}},
		}))
	}
}

func TestTagsFollowTheAnnotationAndSpareOthers(t *testing.T) {
	u := busy.enter(t)
	created, _ := u.serveWeb(tagsKey + "=team=a,env=stage,group=tmp")
	u.awaitTags("web", map[string]string{"team": "a", "env": "stage", "group": "tmp"})
	for _, id := range created.names() {
		u.tagByHand(id, "cost-centre", "42")
	}
	u.annotate("web", tagsKey+"=team=a,env=prod")
	u.awaitTags("web", map[string]string{"team": "a", "env": "prod", "cost-centre": "42"})

	before := u.writes()
	u.annotate("web", tagsKey+"= env=prod, team=a,")
	u.awaitSweep("web")
	u.check(isReady(u.service("web")), same("writes for the same tags, spelt differently", u.writes(), before))

	u.annotate("web", tagsKey+"-")
	u.awaitTags("web", map[string]string{"cost-centre": "42"})
	for _, call := range u.ourCalls() {
		if call.Action == "AddTags" || call.Action == "RemoveTags" {
			u.check(same("error of "+call.Action, call.Error, ""), same("second ARN", call.Params["ResourceArns.member.2"], ""))
		}
	}
}

func TestOwnershipTagsCannotBeOverridden(t *testing.T) {
	u := busy.enter(t)
	u.serveWeb(tagsKey + "=team=a")
	before := u.writes()
	for _, key := range []string{
		"aws:cloudformation:stack-name", "kubernetes.io/cluster/other", "KubernetesCluster", "kubernetes.io/service-name",
		names.TagService, names.TagClusterUID, "elbv2.k8s.aws/cluster", "service.k8s.aws/stack",
	} {
		u.annotate("web", tagsKey+"=team=b,"+key+"=x")
		u.awaitRefusal("web", "InvalidSpec", "additional-resource-tags", key)
	}
	u.check(same("writes", u.writes(), before))
}
