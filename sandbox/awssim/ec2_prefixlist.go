package awssim

import (
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// CloudFrontPrefixList is an AWS-managed prefix list that every account has. It counts as 55 rules.
const CloudFrontPrefixList = "pl-3b927c52"

const awsOwner = "AWS"

type prefixList struct {
	meta
	name, owner string
	ipv6        bool
	weight      int32 // how many rules a reference counts as
	entries     []netip.Prefix
}

func (s *Sim) addPrefixList(list *prefixList) {
	s.prefixLists.add(list, link{"prefix-list-name", list.name}, link{"owner-id", list.owner})
}

func (s *Sim) seedPrefixLists() {
	s.addPrefixList(&prefixList{
		meta:  meta{id: CloudFrontPrefixList, tags: map[string]string{}},
		name:  "com.amazonaws.global.cloudfront.origin-facing",
		owner: awsOwner, weight: 55, entries: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
	})
}

func (s *Sim) createManagedPrefixList(
	in *ec2.CreateManagedPrefixListInput,
) (*ec2.CreateManagedPrefixListOutput, error) {
	list := &prefixList{
		name: val(in.PrefixListName), owner: s.opts.Account, ipv6: val(in.AddressFamily) == "IPv6",
		weight: val(in.MaxEntries),
	}
	switch {
	case list.name == "":
		return nil, missing("PrefixListName")
	case !oneOf(val(in.AddressFamily), "IPv4", "IPv6"):
		return nil, badValue("AddressFamily must be IPv4 or IPv6")
	case list.weight < 1 || list.weight > 1000 || int(list.weight) < len(in.Entries):
		return nil, badValue("MaxEntries must be between 1 and 1000, and at least the number of entries")
	}
	for _, entry := range in.Entries {
		p, err := parseCIDR("Cidr", val(entry.Cidr), list.ipv6)
		if err != nil {
			return nil, err
		}
		list.entries = append(list.entries, p)
	}
	tags, err := s.prefixLists.creationTags(in.TagSpecifications)
	if err != nil {
		return nil, err
	}
	list.meta = s.prefixLists.newMeta(tags)
	s.addPrefixList(list)
	return &ec2.CreateManagedPrefixListOutput{PrefixList: new(s.viewPrefixList(list))}, nil
}

func (s *Sim) describeManagedPrefixLists(
	in *ec2.DescribeManagedPrefixListsInput,
) (*ec2.DescribeManagedPrefixListsOutput, error) {
	lists, next, err := describe(s.prefixLists, query{in.PrefixListIds, in.Filters, in.MaxResults, in.NextToken},
		s.viewPrefixList)
	return &ec2.DescribeManagedPrefixListsOutput{PrefixLists: lists, NextToken: next}, err
}

func (s *Sim) viewPrefixList(list *prefixList) ec2types.ManagedPrefixList {
	out := ec2types.ManagedPrefixList{
		PrefixListId: new(list.id), PrefixListArn: new(s.arn("ec2", "prefix-list/"+list.id)), PrefixListName: new(list.name),
		OwnerId: new(list.owner), AddressFamily: new("IPv4"), State: ec2types.PrefixListStateCreateComplete,
		Tags: list.ec2Tags(),
	}
	if list.ipv6 {
		out.AddressFamily = new("IPv6")
	}
	// The API does not reveal the weight of AWS's own lists.
	if list.owner != awsOwner {
		out.MaxEntries, out.Version = new(list.weight), new(int64(1))
	}
	return out
}
