package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// PrefixLists returns those of the lists that exist.
func (c Clients) PrefixLists(ctx context.Context, ids ...string) ([]types.ManagedPrefixList, error) {
	filters := []types.Filter{Filter("prefix-list-id", ids...)}
	return collect(ctx, filters, func(chunk []types.Filter) Paginator[ec2.DescribeManagedPrefixListsOutput, ec2.Options] {
		return ec2.NewDescribeManagedPrefixListsPaginator(c.EC2, &ec2.DescribeManagedPrefixListsInput{Filters: chunk})
	}, func(page *ec2.DescribeManagedPrefixListsOutput) []types.ManagedPrefixList { return page.PrefixLists })
}
