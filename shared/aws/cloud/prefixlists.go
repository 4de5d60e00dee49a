package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// PrefixLists returns those of the lists that exist.
func (c Clients) PrefixLists(ctx context.Context, ids ...string) ([]types.ManagedPrefixList, error) {
	page := func(filters []types.Filter, token *string) ([]types.ManagedPrefixList, *string, error) {
		input := &ec2.DescribeManagedPrefixListsInput{Filters: filters, NextToken: token}
		out, err := Do(ctx, c.EC2.DescribeManagedPrefixLists, input)
		if err != nil {
			return nil, nil, err
		}
		return out.PrefixLists, out.NextToken, nil
	}
	return collect([]types.Filter{Filter("prefix-list-id", ids...)}, page)
}
