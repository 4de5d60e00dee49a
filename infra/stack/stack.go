// Package stack is nlbsync's AWS side as a CDK construct, built from shared/topology.
package stack

import (
	"encoding/json"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awscloudwatch"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsdynamodb"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsevents"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsssm"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"

	"nlbsync.dev/nlbsync/infra/policy"
	"nlbsync.dev/nlbsync/infra/stack/settings"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/topology"
)

// Props are the construct's settings. Start from DefaultProps.
type Props = settings.Settings

// DefaultProps returns the defaults for a cluster. The VPC's ID may be a token.
func DefaultProps(cluster, vpc string) Props {
	props := settings.Default()
	props.Cluster, props.VPC = cluster, vpc
	return props
}

// Controller is everything that one cluster needs in AWS.
type Controller struct {
	Construct           constructs.Construct
	Bus                 awsevents.CfnEventBus
	Table               awsdynamodb.Table
	SharedSecurityGroup awsec2.CfnSecurityGroup
	Functions           map[topology.Name]awslambda.Function
	ForwarderRole       awsiam.CfnRole
	Alarms              []awscloudwatch.Alarm
	// StatusQueueURL and HelmCommand hold tokens, fit for a stack's outputs.
	StatusQueueURL, HelmCommand string

	props  Props
	scope  policy.Scope
	roles  map[topology.Name]awsiam.Role
	queues []queue
}

// New adds a Controller to a stack of your own. Unless the props name prebuilt
// functions it compiles them, which needs Go and this module.
func New(parent constructs.Construct, id string, props Props) (*Controller, error) {
	if err := props.Validate(); err != nil {
		return nil, err
	}
	binaries, err := functionBinaries(props, *awscdk.Stage_Of(parent).Outdir())
	if err != nil {
		return nil, err
	}
	c := &Controller{Construct: constructs.NewConstruct(parent, &id), props: props}
	c.addTable()
	c.addSharedSecurityGroup()
	stack := awscdk.Stack_Of(parent)
	c.scope = policy.Scope{
		Partition: *stack.Partition(), Region: *stack.Region(), Account: *stack.Account(), Cluster: props.Cluster,
		VPC:                 props.VPC,
		SharedSecurityGroup: *c.SharedSecurityGroup.AttrGroupId(), Table: *c.Table.TableName(),
	}
	configJSON, err := props.FunctionJSON(settings.Generated{
		SharedSecurityGroup: c.scope.SharedSecurityGroup, Table: c.scope.Table,
		Region: c.scope.Region, Account: c.scope.Account, URLSuffix: *stack.UrlSuffix(),
	})
	if err != nil {
		return nil, err
	}
	awsssm.NewCfnParameter(c.Construct, jsii.String("Config"), &awsssm.CfnParameterProps{
		Name: jsii.String(topology.ConfigParameter(props.Cluster)), Type: jsii.String("String"), Value: &configJSON,
		Description: jsii.String("The functions' settings, for the nlbsync command. Editing this copy changes nothing."),
	})
	c.Bus = awsevents.NewCfnEventBus(c.Construct, jsii.String("Bus"), &awsevents.CfnEventBusProps{
		Name: jsii.String(c.name()),
	})
	c.addFunctionRoles()
	c.addFunctions(binaries, configJSON)
	c.addForwarder()
	c.addMonitoring()
	return c, nil
}

// NewStack adds a stack that holds one Controller, with outputs and with logical
// IDs that stay the same from release to release.
func NewStack(app constructs.Construct, props Props) (awscdk.Stack, error) {
	// The stack's name comes from the cluster's, so that is checked first.
	if err := props.Validate(); err != nil {
		return nil, err
	}
	stack := awscdk.NewStack(app, jsii.String(topology.Stack(props.Cluster)), &awscdk.StackProps{
		Description: jsii.String("nlbsync: Network Load Balancers for the Kubernetes cluster " + props.Cluster),
	})
	c, err := New(stack, "Controller", props)
	if err != nil {
		return nil, err
	}
	for _, function := range topology.Functions {
		resourceOf(c.Functions[function.Name]).OverrideLogicalId(&function.ID)
		resourceOf(c.roles[function.Name]).OverrideLogicalId(jsii.String(policy.RoleID(function)))
	}
	resourceOf(c.Table).OverrideLogicalId(jsii.String(policy.TableID))
	c.SharedSecurityGroup.OverrideLogicalId(jsii.String(policy.SharedSecurityGroupID))
	c.ForwarderRole.OverrideLogicalId(jsii.String(policy.ForwarderRoleID))

	output := func(id, value, description string) {
		awscdk.NewCfnOutput(stack, &id, &awscdk.CfnOutputProps{Value: &value, Description: &description})
	}
	output("HelmInstall", c.HelmCommand, "Run this in the checkout to install or upgrade the forwarder")
	output("StatusQueueURL", c.StatusQueueURL, "The queue that the forwarder reads")
	output("ForwarderRoleArn", *c.ForwarderRole.AttrArn(), "The cluster's only role")
	output("SharedSecurityGroupId", c.scope.SharedSecurityGroup, "Carried by every NLB and admitted by the nodes")
	output("TableName", c.scope.Table, "Kept when the stack is deleted")
	return stack, nil
}

func (c *Controller) name() string { return topology.Stack(c.props.Cluster) }

func (c *Controller) addTable() {
	key := func(name string) *awsdynamodb.Attribute {
		return &awsdynamodb.Attribute{Name: &name, Type: awsdynamodb.AttributeType_STRING}
	}
	// The name is generated, so that a retained table never blocks a new installation.
	c.Table = awsdynamodb.NewTable(c.Construct, jsii.String("Table"), &awsdynamodb.TableProps{
		PartitionKey: key(topology.PartitionKey), SortKey: key(topology.SortKey),
		TimeToLiveAttribute: jsii.String(topology.TTLAttribute),
		BillingMode:         awsdynamodb.BillingMode_PAY_PER_REQUEST,
		PointInTimeRecoverySpecification: &awsdynamodb.PointInTimeRecoverySpecification{
			PointInTimeRecoveryEnabled: jsii.Bool(true),
		},
		// A first deployment that rolls back takes its empty table with it.
		RemovalPolicy: awscdk.RemovalPolicy_RETAIN_ON_UPDATE_OR_DELETE,
	})
}

func (c *Controller) addSharedSecurityGroup() {
	all, why := jsii.String("-1"), jsii.String("Traffic and health checks to targets")
	c.SharedSecurityGroup = awsec2.NewCfnSecurityGroup(c.Construct, jsii.String("SharedSecurityGroup"),
		&awsec2.CfnSecurityGroupProps{
			// Changing the description would replace a group that every NLB carries.
			GroupDescription: jsii.String("nlbsync: carried by every NLB of cluster " + c.props.Cluster),
			VpcId:            &c.props.VPC,
			SecurityGroupEgress: []*awsec2.CfnSecurityGroup_EgressProperty{
				{IpProtocol: all, CidrIp: jsii.String("0.0.0.0/0"), Description: why},
				{IpProtocol: all, CidrIpv6: jsii.String("::/0"), Description: why},
			},
			Tags: &[]*awscdk.CfnTag{{Key: jsii.String(names.TagCluster), Value: &c.props.Cluster}},
		})
}

// untyped turns one of our structs into the plain JSON object that jsii can carry.
func untyped(value any) (object map[string]any) {
	encoded, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(encoded, &object)
	}
	if err != nil {
		panic(err) // Only policies and event patterns come here, and they are plain data.
	}
	return object
}
