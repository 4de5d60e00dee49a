package cloud

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// maxFilterValues leaves room under EC2's 200 for the call's other filters.
const maxFilterValues = 190

// Filter builds an EC2 filter. Unlike a list of IDs, it is not failed by one absent resource.
func Filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// collect reads every page, for each chunk of the first filter's values.
func collect[T any](
	filters []types.Filter, page func(filters []types.Filter, token *string) ([]T, *string, error),
) ([]T, error) {
	var all []T
	for values := range slices.Chunk(filters[0].Values, maxFilterValues) {
		chunk := append([]types.Filter{Filter(*filters[0].Name, values...)}, filters[1:]...)
		for token, more := (*string)(nil), true; more; more = aws.ToString(token) != "" {
			items, next, err := page(chunk, token)
			if err != nil {
				return nil, err
			}
			all, token = append(all, items...), next
		}
	}
	return all, nil
}

// SecurityGroups lists the groups that match.
func (c Clients) SecurityGroups(ctx context.Context, filters ...types.Filter) ([]types.SecurityGroup, error) {
	return collect(filters, func(filters []types.Filter, token *string) ([]types.SecurityGroup, *string, error) {
		out, err := Do(ctx, c.EC2.DescribeSecurityGroups, &ec2.DescribeSecurityGroupsInput{
			Filters: filters, NextToken: token,
		})
		if err != nil {
			return nil, nil, err
		}
		return out.SecurityGroups, out.NextToken, nil
	})
}

// Rules lists the security group rules that match.
func (c Clients) Rules(ctx context.Context, filters ...types.Filter) ([]types.SecurityGroupRule, error) {
	return collect(filters, func(filters []types.Filter, token *string) ([]types.SecurityGroupRule, *string, error) {
		out, err := Do(ctx, c.EC2.DescribeSecurityGroupRules, &ec2.DescribeSecurityGroupRulesInput{
			Filters: filters, NextToken: token,
		})
		if err != nil {
			return nil, nil, err
		}
		return out.SecurityGroupRules, out.NextToken, nil
	})
}

// Interfaces lists the network interfaces that match. EC2 hides those of EKS Auto Mode unless asked.
func (c Clients) Interfaces(ctx context.Context, filters ...types.Filter) ([]types.NetworkInterface, error) {
	return collect(filters, func(filters []types.Filter, token *string) ([]types.NetworkInterface, *string, error) {
		out, err := Do(ctx, c.EC2.DescribeNetworkInterfaces, &ec2.DescribeNetworkInterfacesInput{
			Filters: filters, NextToken: token, IncludeManagedResources: aws.Bool(true),
		})
		if err != nil {
			return nil, nil, err
		}
		return out.NetworkInterfaces, out.NextToken, nil
	})
}

// Subnets lists a VPC's subnets.
func (c Clients) Subnets(ctx context.Context, vpc string) ([]types.Subnet, error) {
	return collect([]types.Filter{Filter("vpc-id", vpc)},
		func(filters []types.Filter, token *string) ([]types.Subnet, *string, error) {
			out, err := Do(ctx, c.EC2.DescribeSubnets, &ec2.DescribeSubnetsInput{Filters: filters, NextToken: token})
			if err != nil {
				return nil, nil, err
			}
			return out.Subnets, out.NextToken, nil
		})
}

// RouteTables lists a VPC's route tables.
func (c Clients) RouteTables(ctx context.Context, vpc string) ([]types.RouteTable, error) {
	return collect([]types.Filter{Filter("vpc-id", vpc)},
		func(filters []types.Filter, token *string) ([]types.RouteTable, *string, error) {
			out, err := Do(ctx, c.EC2.DescribeRouteTables, &ec2.DescribeRouteTablesInput{Filters: filters, NextToken: token})
			if err != nil {
				return nil, nil, err
			}
			return out.RouteTables, out.NextToken, nil
		})
}

// VPCBlocks returns each of the VPC's CIDR blocks once. EC2 also lists
// associations that ended long ago, so only those in force count.
func (c Clients) VPCBlocks(ctx context.Context, vpc string) ([]string, error) {
	out, err := Do(ctx, c.EC2.DescribeVpcs, &ec2.DescribeVpcsInput{VpcIds: []string{vpc}})
	if err != nil {
		return nil, err
	}
	var blocks []string
	add := func(block *string, state *types.VpcCidrBlockState) {
		if state != nil && state.State == types.VpcCidrBlockStateCodeAssociated {
			blocks = append(blocks, aws.ToString(block))
		}
	}
	for _, found := range out.Vpcs {
		for _, association := range found.CidrBlockAssociationSet {
			add(association.CidrBlock, association.CidrBlockState)
		}
		for _, association := range found.Ipv6CidrBlockAssociationSet {
			add(association.Ipv6CidrBlock, association.Ipv6CidrBlockState)
		}
	}
	slices.Sort(blocks)
	return slices.Compact(blocks), nil
}
