package awssim_test

import (
	"fmt"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
)

func TestAddTagsMergesIntoOneResource(t *testing.T) {
	w := plainWorld(t)
	lb := w.lb(func(in *lbInput) { in.Tags = tags("team", "a", "env", "stage") })
	listener := w.listen(lb, "TCP", 80, w.group())
	w.is(w.addTags(tags("env", "prod", "empty", ""), *lb), ok)
	w.is(w.tagsOf(lb), map[string]string{"team": "a", "env": "prod", "empty": ""})
	w.is(len(w.tagsOf(listener)), 0)
	must(w.elb.RemoveTags(ctx, &elb.RemoveTagsInput{
		ResourceArns: []string{*lb}, TagKeys: []string{"team", "empty", "absent"},
	}))
	w.is(w.tagsOf(lb), map[string]string{"env": "prod"})
}

func TestTagTextRules(t *testing.T) {
	w := plainWorld(t)
	lb := w.lb()
	for _, c := range [][3]string{
		{strings.Repeat("é", 127), strings.Repeat("é", 255), ok}, {"a b_.:/=+-@", "日本 9", ok},
		{strings.Repeat("k", 128), "", invalid}, {"k", strings.Repeat("v", 256), invalid}, {"", "v", invalid},
		{"k", `{"a"}`, invalid}, {"a,b", "v", invalid}, {"k", "a\nb", invalid},
		{"aws:k", "v", invalid}, {"k", "AWS:v", invalid}, {" k", "v", invalid}, {"k", "v ", invalid},
	} {
		w.is([3]string{c[0], c[1], w.addTags(tags(c[0], c[1]), *lb)}, c)
	}
	w.is(w.addTags(tags("k", "1", "k", "2"), *lb), "DuplicateTagKeys")
	w.is(w.addTags(tags(), *lb), invalid)
	w.is(code(w.elb.CreateTargetGroup(ctx, w.groupInput(func(in *groupInput) { in.Tags = tags() }))), invalid)
}

func TestFiftyTagsPerResource(t *testing.T) {
	w := plainWorld(t)
	group := w.group(func(in *groupInput) {
		in.Tags = tags(numbered(100, func(i int) string { return fmt.Sprint(i) })...)
	})
	w.is([]string{w.addTags(tags("0", "changed"), *group), w.addTags(tags("new", ""), *group)}, []string{
		ok, "TooManyTags",
	})
}

func TestDescribesTakeTwentyARNsAndOneAbsentFailsDescribeTags(t *testing.T) {
	w := plainWorld(t)
	arns := numbered(21, func(int) string { return *w.lb() })
	describeTags := func(arns ...string) string {
		return code(w.elb.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: arns}))
	}
	describe := func(arns ...string) string {
		return code(w.elb.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{LoadBalancerArns: arns}))
	}
	w.is([]string{describeTags(arns[1:]...), describeTags(arns...), describe(arns[1:]...), describe(arns...)}, []string{
		ok, invalid, ok, invalid,
	})
	group := w.group()
	for want, arn := range map[string]*string{"LoadBalancerNotFound": &arns[1], "TargetGroupNotFound": group,
		"ListenerNotFound": w.listen(&arns[0], "TCP", 80, group)} {
		w.is(describeTags(arns[0], *absent(arn)), want)
	}
}
