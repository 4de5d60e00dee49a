//go:build moto

package moto

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/topology"
)

func queueNames() []string {
	queues := []string{topology.StatusQueue(cluster)}
	for _, function := range topology.Functions {
		queues = append(queues, topology.Queue(cluster, function.Name))
	}
	return queues
}

func nameOf(arn *string) string { return (*arn)[strings.LastIndex(*arn, ":")+1:] }

func (d deployment) queueAttribute(t *testing.T, queue string, name sqstypes.QueueAttributeName) string {
	return must(sqs.NewFromConfig(d.aws).GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{
		QueueUrl: d.queueURL(t, queue), AttributeNames: []sqstypes.QueueAttributeName{name},
	})).Attributes[string(name)]
}

func (d deployment) queueURL(t *testing.T, queue string) *string {
	return must(sqs.NewFromConfig(d.aws).GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: &queue})).QueueUrl
}

func (d deployment) checkQueues(t *testing.T) {
	var got, want []string
	for _, url := range must(sqs.NewFromConfig(d.aws).ListQueues(t.Context(), &sqs.ListQueuesInput{})).QueueUrls {
		got = append(got, path.Base(url))
	}
	for _, queue := range queueNames() {
		dead := topology.DeadLetterQueue(queue)
		want = append(want, queue, dead)
		if redrive := d.queueAttribute(t, queue, sqstypes.QueueAttributeNameRedrivePolicy); !strings.Contains(redrive,
			":"+dead+`"`) {
			t.Errorf("%s has the redrive policy %q", queue, redrive)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	t.Log(got)
	same(t, "queues", got, want)
}

func (d deployment) checkRules(t *testing.T) {
	client, targets := eventbridge.NewFromConfig(d.aws), map[string]string{}
	for _, bus := range []string{"default", d.config.Bus} {
		for _, rule := range must(client.ListRules(t.Context(), &eventbridge.ListRulesInput{EventBusName: &bus})).Rules {
			for _, target := range must(client.ListTargetsByRule(t.Context(),
				&eventbridge.ListTargetsByRuleInput{EventBusName: &bus, Rule: rule.Name})).Targets {
				t.Log(*rule.Arn, "->", nameOf(target.Arn))
				targets[nameOf(rule.Arn)] += nameOf(target.Arn)
			}
		}
	}
	// The queues' policies name the rules by these ARNs.
	same(t, "targets", targets, map[string]string{
		"rule/nlbsync-moto/nlbsync-moto-loadbalancer": "nlbsync-moto-loadbalancer",
		"rule/nlbsync-moto/nlbsync-moto-targets":      "nlbsync-moto-targets",
		"rule/nlbsync-moto/nlbsync-moto-cleanup":      "nlbsync-moto-cleanup",
		"rule/nlbsync-moto/nlbsync-moto-status":       "nlbsync-moto-status",
		"rule/nlbsync-moto-sweep":                     "nlbsync-moto-cleanup",
		"rule/nlbsync-moto-audit":                     "nlbsync-moto-cleanup",
	})
}

func (d deployment) checkFunctions(t *testing.T) {
	client, roles, fedBy := lambda.NewFromConfig(d.aws), map[string]bool{}, map[string]string{}
	for _, mapping := range must(
		client.ListEventSourceMappings(t.Context(), &lambda.ListEventSourceMappingsInput{})).EventSourceMappings {
		fedBy[nameOf(mapping.FunctionArn)] = nameOf(mapping.EventSourceArn)
	}
	for _, want := range topology.Functions {
		name := topology.Queue(cluster, want.Name)
		got := must(client.GetFunction(t.Context(), &lambda.GetFunctionInput{FunctionName: &name})).Configuration
		t.Log(name, got.Runtime, *got.Role)
		roles[*got.Role] = true
		same(t, name+"'s runtime", string(got.Runtime), "provided.al2023")
		same(t, name+"'s queue", fedBy[name], name)
		same(t, name+"'s settings", must(config.Parse(got.Environment.Variables[config.EnvVar])), d.config)
	}
	same(t, "distinct roles", len(roles), len(topology.Functions))
}

func (d deployment) checkSharedGroup(t *testing.T) {
	group := must(ec2.NewFromConfig(d.aws).DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{
		GroupIds: []string{d.config.SharedSecurityGroup},
	})).SecurityGroups[0]
	tags := map[string]string{}
	for _, tag := range group.Tags {
		if !strings.HasPrefix(*tag.Key, "aws:") {
			tags[*tag.Key] = *tag.Value
		}
	}
	t.Log(*group.GroupId, tags)
	same(t, "VPC", aws.ToString(group.VpcId), d.config.VPC)
	same(t, "ingress rules", len(group.IpPermissions), 0)
	same(t, "tags", tags, map[string]string{names.TagCluster: cluster})
}

// disconnectFunctions leaves messages for the tests to read. moto goes on invoking
// through a deleted mapping, so each queue is replaced by one of the same name.
func (d deployment) disconnectFunctions(t *testing.T) {
	client := sqs.NewFromConfig(d.aws)
	for _, function := range topology.Functions {
		name := topology.Queue(cluster, function.Name)
		must(client.DeleteQueue(t.Context(), &sqs.DeleteQueueInput{QueueUrl: d.queueURL(t, name)}))
		must(client.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: &name}))
	}
}
