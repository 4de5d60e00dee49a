package worker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/plan/balancer"
)

// explain puts AWS's refusal of a step in plain words. For a blocked deletion it looks up what uses the resource; if
// that lookup fails, the message stays general.
func (s *session) explain(ctx context.Context, step balancer.Write, err error) balancer.Refusal {
	refusal := balancer.Refusal{Notice: cloud.Explain(step.String(), err), Code: cloud.Code(err)}
	// AWS documents no error code for too many target groups in a listener's action, so the quota is read instead.
	if change, ok := step.(balancer.ModifyListener); ok && len(change.Config.Forwards) > 1 &&
		refusal.Reason == "RefusedByAWS" {
		limits, _ := s.Cloud.Limits(ctx)
		refusal.GroupLimit = limits["target-groups-per-action-on-network-load-balancer"]
	}
	if cloud.KindOf(err) != cloud.InUse {
		return refusal
	}
	blocked := func(format string, args ...any) {
		refusal.Notice = events.Notice{Reason: "DeletionBlocked", Message: fmt.Sprintf(format, args...)}
	}
	passing := func(format string, args ...any) {
		refusal.Notice, refusal.Passing =
			events.Notice{Reason: names.ReasonDeleting, Message: fmt.Sprintf(format, args...)}, true
	}
	switch step := step.(type) {
	case balancer.DeleteBalancer:
		blocked("The load balancer %s cannot be deleted while %s uses it, and keeps serving. "+
			"Delete that, or the API Gateway VPC link behind it; "+
			`or set nlbsync.dev/deletion-policy: Retain to keep the load balancer.`, step.Balancer.Name, s.endpointServices(ctx,
			step.Balancer.ID))
	case balancer.DeleteGroup:
		if user := s.userOfGroup(ctx, step.Group); user != "" {
			blocked("The target group %s cannot be deleted while a listener of %s forwards to it. "+
				"Change or delete that listener.", step.Group.Name, user)
		} else {
			passing("The target group %s goes once AWS no longer counts it as in use.", step.Group.Name)
		}
	case balancer.DeleteSecurityGroup:
		if users := s.usersOfSecurityGroup(ctx, step.Group); users != "" {
			blocked("The security group %s (%s) cannot be deleted while it is used by %s. Remove it there.", step.Group.Name,
				step.Group.ID, users)
		} else {
			passing("The security group %s goes once AWS has removed the load balancer's network interfaces, which takes a "+
				"few minutes.", step.Group.Name)
		}
	}
	return refusal
}

func (s *session) endpointServices(ctx context.Context, arn string) string {
	for pages := ec2.NewDescribeVpcEndpointServiceConfigurationsPaginator(s.Cloud.EC2, nil); pages.HasMorePages(); {
		out, err := cloud.NextPage(ctx, pages)
		if err != nil {
			break
		}
		for _, service := range out.ServiceConfigurations {
			if slices.Contains(service.NetworkLoadBalancerArns, arn) {
				return "the VPC endpoint service " + aws.ToString(service.ServiceId)
			}
		}
	}
	return "a VPC endpoint service"
}

// isAnothers reports whether the named load balancer exists and lacks this Service's owner tags. Only such a one blocks
// a deletion for good: the Service's own, or a deleted one, lets go by itself.
func (s *session) isAnothers(ctx context.Context, name string) bool {
	s.reader.Forget(name)
	found, _ := s.reader.Balancers(ctx, name)
	if found[name] == nil {
		return false
	}
	arn, tags, _ := s.tagsOf(ctx, found[name].LoadBalancerArn)
	return arn != "" && !s.owner.Owns(tags)
}

// balancerIn finds the name in a load balancer's ARN or its interfaces' description, which both end in /NAME/ID.
func balancerIn(text string) string {
	if parts := strings.Split(text, "/"); len(parts) > 2 {
		return parts[len(parts)-2]
	}
	return ""
}

func (s *session) userOfGroup(ctx context.Context, group *balancer.Group) string {
	found, _ := s.reader.Groups(ctx, group.Name)
	if found[group.Name] == nil {
		return ""
	}
	for _, arn := range found[group.Name].LoadBalancerArns {
		if s.isAnothers(ctx, balancerIn(arn)) {
			return arn
		}
	}
	return ""
}

func (s *session) usersOfSecurityGroup(ctx context.Context, group *balancer.SecurityGroup) string {
	var users, balancers []string
	interfaces, _ := s.Cloud.Interfaces(ctx, cloud.Filter("group-id", group.ID))
	for _, found := range interfaces {
		if description := aws.ToString(found.Description); strings.HasPrefix(description, "ELB ") &&
			balancerIn(description) != "" {
			balancers = append(balancers, balancerIn(description))
		} else {
			users = append(users, "the network interface "+aws.ToString(found.NetworkInterfaceId))
		}
	}
	slices.Sort(balancers)
	for _, name := range slices.Compact(balancers) {
		if s.isAnothers(ctx, name) {
			users = append(users, "the load balancer "+name)
		}
	}
	users = append(users, s.referrers(ctx, "ip-permission.group-id", group.ID)...)
	if len(users)+len(interfaces) == 0 {
		users = s.referrers(ctx, "egress.ip-permission.group-id", group.ID)
	}
	slices.Sort(users)
	return strings.Join(users[:min(len(users), 5)], " and ")
}

// referrers lists the security groups whose rules refer to groupID. It leaves out that group, whose own rules do not
// block its deletion.
func (s *session) referrers(ctx context.Context, filter, groupID string) (users []string) {
	groups, _ := s.Cloud.SecurityGroups(ctx, cloud.Filter(filter, groupID))
	for _, found := range groups {
		if id := aws.ToString(found.GroupId); id != groupID {
			users = append(users, "a rule of "+id)
		}
	}
	return users
}
