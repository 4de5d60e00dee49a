package loadbalancer

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"nlbsync.dev/nlbsync/shared/worker/securitygroups"
)

func (s *session) readPrefixLists(ctx context.Context, ids []string) (err error) {
	s.state.PrefixLists, err = securitygroups.ReadWeights(ctx, s.Cloud, ids)
	return err
}

// peersOf lists whom a group admits, on any port.
func peersOf(group *types.SecurityGroup) (peers []string) {
	for _, permission := range group.IpPermissions {
		for _, block := range permission.IpRanges {
			peers = append(peers, aws.ToString(block.CidrIp))
		}
		for _, block := range permission.Ipv6Ranges {
			peers = append(peers, aws.ToString(block.CidrIpv6))
		}
		for _, list := range permission.PrefixListIds {
			peers = append(peers, aws.ToString(list.PrefixListId))
		}
		for _, pair := range permission.UserIdGroupPairs {
			peers = append(peers, aws.ToString(pair.GroupId))
		}
	}
	return peers
}
