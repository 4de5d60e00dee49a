package stack

import (
	"path/filepath"
	"slices"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslogs"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"
	"github.com/cdklabs/cdk-nag-go/cdknag/v2"

	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/topology"
)

func (c *Controller) addFunctionRoles() {
	c.roles = map[topology.Name]awsiam.Role{}
	for _, function := range topology.Functions {
		role := awsiam.NewRole(c.Construct, jsii.String(function.ID+"Role"), &awsiam.RoleProps{
			AssumedBy:   awsiam.NewServicePrincipal(jsii.String("lambda.amazonaws.com"), nil),
			Description: jsii.String("nlbsync: " + function.Description),
			InlinePolicies: &map[string]awsiam.PolicyDocument{
				"nlbsync": awsiam.PolicyDocument_FromJson(untyped(c.scope.FunctionPolicy(function.Name))),
			},
		})
		cdknag.NagSuppressions_AddResourceSuppressions(role, explainedWildcards(), nil)
		c.roles[function.Name] = role
	}
}

// explainedWildcards suppresses cdk-nag's finding only for these resources, so any other wildcard still fails.
func explainedWildcards() *[]*cdknag.NagPackSuppression {
	var suppressions []*cdknag.NagPackSuppression
	for _, wildcard := range []struct{ resource, reason string }{
		{`\*`, "ELBv2 and EC2 Describe actions accept no other resource, and only they are granted on it."},
		{`arn:.*:(loadbalancer\/net|listener\/net|targetgroup|security-group|security-group-rule)\/\*`,
			"These resources are created at run time. Conditions on the cluster's tag or on the VPC bound each grant."},
		{`arn:.*:ec2:.*:\*:vpc\/[^*]+`, "One VPC is named. Its account is left open because a shared VPC belongs " +
			"to another."},
		{`arn:.*:log-group:\/nlbsync\/[^*]+:\*`, "Lambda names the streams of the function's own log group."},
		{`arn:.*:role\/aws-service-role\/elasticloadbalancing\.amazonaws\.com\/\*`, "ELB names its own service-linked role."},
	} {
		suppressions = append(suppressions, &cdknag.NagPackSuppression{
			Id: jsii.String("AwsSolutions-IAM5"), Reason: &wildcard.reason,
			AppliesTo: &[]any{&cdknag.RegexAppliesTo{Regex: jsii.String("/^Resource::" + wildcard.resource + "$/")}},
		})
	}
	return &suppressions
}

func (c *Controller) functionRoleARNs() (arns []string) {
	for _, function := range topology.Functions {
		arns = append(arns, *c.roles[function.Name].RoleArn())
	}
	return arns
}

func (c *Controller) addFunctions(binaries, configJSON string) {
	c.Functions = map[topology.Name]awslambda.Function{}
	senders := slices.Concat(c.functionRoleARNs(), c.props.Operators)
	architecture := awslambda.Architecture_ARM_64()
	if c.props.Architecture.GOARCH() == "amd64" {
		architecture = awslambda.Architecture_X86_64()
	}
	for _, function := range topology.Functions {
		name := topology.Queue(c.props.Cluster, function.Name)
		props := &awslambda.FunctionProps{
			FunctionName: &name, Description: &function.Description,
			Runtime: awslambda.Runtime_PROVIDED_AL2023(), Architecture: architecture, Handler: jsii.String("bootstrap"),
			Code:       awslambda.Code_FromAsset(jsii.String(filepath.Join(binaries, string(function.Name))), nil),
			MemorySize: jsii.Number(function.MemoryMiB), Timeout: duration(topology.Timeout),
			Role: c.roles[function.Name], LogGroup: c.addLogGroup(function),
			Environment: &map[string]*string{config.EnvVar: &configJSON},
		}
		if !c.props.OmitRecursiveLoop {
			// Waiting is a chain of delayed messages, which Lambda would cut after about 16.
			props.RecursiveLoop = awslambda.RecursiveLoop_ALLOW
		}
		if c.props.ReserveConcurrency {
			props.ReservedConcurrentExecutions = jsii.Number(function.Concurrency)
		}
		lambda := awslambda.NewFunction(c.Construct, &function.ID, props)
		queue := c.addQueue(queueProps{
			id: function.ID, name: name, visibility: topology.VisibilityTimeout,
			rules: c.functionRules(function), principals: senders,
		})
		// The mapping limits concurrency: a lower reservation would throttle receives, which count towards dead-lettering.
		lambda.AddEventSourceMapping(jsii.String("Mapping"), &awslambda.EventSourceMappingOptions{
			EventSourceArn: queue.main.QueueArn(), BatchSize: jsii.Number(function.BatchSize),
			MaxConcurrency: jsii.Number(function.Concurrency), ReportBatchItemFailures: jsii.Bool(true),
		})
		c.Functions[function.Name] = lambda
	}
}

func (c *Controller) addLogGroup(function topology.Function) awslogs.LogGroup {
	group := awslogs.NewLogGroup(c.Construct, jsii.String(function.ID+"Logs"), &awslogs.LogGroupProps{
		LogGroupName:  jsii.String(c.scope.LogGroup(function.Name)),
		RemovalPolicy: awscdk.RemovalPolicy_DESTROY,
	})
	resourceOf(group).AddPropertyOverride(jsii.String("RetentionInDays"), c.props.LogRetentionDays)
	return group
}

func resourceOf(construct constructs.IConstruct) awscdk.CfnResource {
	return construct.Node().DefaultChild().(awscdk.CfnResource)
}
