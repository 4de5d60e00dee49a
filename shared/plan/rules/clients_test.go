package rules

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/record"
)

func TestSpreadPlacesListsFirstAndCountsFamiliesApart(t *testing.T) {
	one, two, three, v6 := tcp(80, "10.1.0.0/16"), tcp(80, "10.2.0.0/16"), tcp(80, "10.3.0.0/16"), tcp(80, "::/0")
	groups, left := Spread([]record.Rule{three, two, one, v6, tcp(80, "pl-a"), tcp(80, "pl-b")}, lists,
		config.Quotas{RulesPerSecurityGroup: 4, SecurityGroupsPerLoadBalancer: 3})
	want := [][]record.Rule{{one, v6, tcp(80, "pl-a")}, {two, three}}
	if diff := cmp.Diff(want, groups) + cmp.Diff([]record.Rule{tcp(80, "pl-b")}, left); diff != "" {
		t.Error(diff)
	}
}

func TestPrefixListLoad(t *testing.T) {
	const cloudFront = "com.amazonaws.global.cloudfront.origin-facing"
	got := []Load{
		PrefixListLoad("office", false, 20), PrefixListLoad("office", true, 20), PrefixListLoad(cloudFront, false, 0),
		PrefixListLoad("my.groundstation", false, 3), PrefixListLoad("com.amazonaws.us-east-1.s3", false, 0),
	}
	if diff := cmp.Diff([]Load{{IPv4: 20}, {IPv6: 20}, {IPv4: 55}, {IPv4: 3}, {IPv4: 1}}, got); diff != "" {
		t.Error(diff)
	}
}
