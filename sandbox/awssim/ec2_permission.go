package awssim

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const allProtocols = "-1"

// permission is a rule's identity. It has exactly one of cidr, prefixList and groupID.
type permission struct {
	egress     bool
	protocol   string
	from, to   int32
	cidr       netip.Prefix
	prefixList *prefixList
	groupID    string
}

func (p permission) prefixListID() string {
	if p.prefixList == nil {
		return ""
	}
	return p.prefixList.id
}

func (p permission) cidrText() string {
	v4, v6 := cidrByFamily(p.cidr)
	return val(cmp.Or(v4, v6))
}

func (p permission) text() string {
	peer := cmp.Or(p.cidrText(), p.prefixListID(), p.groupID)
	return fmt.Sprintf("peer: %s, %s, from port: %d, to port: %d, ALLOW", peer, strings.ToUpper(p.protocol), p.from, p.to)
}

// weight is how many IPv4 and IPv6 rules the permission counts as.
func (p permission) weight() (v4, v6 int) {
	switch {
	case p.groupID != "":
		return 1, 1
	case p.prefixList != nil && p.prefixList.ipv6:
		return 0, int(p.prefixList.weight)
	case p.prefixList != nil:
		return int(p.prefixList.weight), 0
	case p.cidr.Addr().Is6():
		return 0, 1
	}
	return 1, 0
}

type requestedRule struct {
	permission
	description string
}

// shortForm is the single rule that Authorize and Revoke take outside IpPermissions.
type shortForm struct {
	protocol, cidr, sourceGroupName *string
	from, to                        *int32
}

func (s *Sim) parsePermissions(
	g *securityGroup, list []ec2types.IpPermission, short shortForm,
) ([]requestedRule, error) {
	if short != (shortForm{}) {
		if len(list) > 0 {
			return nil, refuse("InvalidParameterCombination", "IpPermissions cannot be combined with the single-rule parameters")
		}
		if short.sourceGroupName != nil {
			return nil, errNoDefaultVPC()
		}
		list = []ec2types.IpPermission{
			{IpProtocol: short.protocol, FromPort: short.from, ToPort: short.to,
				IpRanges: []ec2types.IpRange{{CidrIp: short.cidr}}},
		}
	}
	if len(list) == 0 {
		return nil, missing("ipPermissions")
	}
	var rules []requestedRule
	seen := map[permission]bool{}
	for _, in := range list {
		expanded, err := s.expandPermission(g, in)
		if err != nil {
			return nil, err
		}
		for _, r := range expanded {
			if seen[r.permission] {
				return nil, badValue("The same permission must not appear multiple times")
			}
			seen[r.permission] = true
		}
		rules = append(rules, expanded...)
	}
	return rules, nil
}

// expandPermission makes one rule of each source.
func (s *Sim) expandPermission(g *securityGroup, in ec2types.IpPermission) ([]requestedRule, error) {
	ports, failure := parsePorts(in)
	var rules []requestedRule
	add := func(source permission, description *string, err error) {
		source.protocol, source.from, source.to = ports.protocol, ports.from, ports.to
		rules = append(rules, requestedRule{source, val(description)})
		failure = cmp.Or(failure, err, checkGroupText("rule description", val(description)))
	}
	for _, r := range in.IpRanges {
		cidr, err := parseCIDR("CidrIp", val(r.CidrIp), false)
		add(permission{cidr: cidr}, r.Description, err)
	}
	for _, r := range in.Ipv6Ranges {
		cidr, err := parseCIDR("CidrIpv6", val(r.CidrIpv6), true)
		add(permission{cidr: cidr}, r.Description, err)
	}
	for _, r := range in.PrefixListIds {
		list, err := s.prefixLists.find(val(r.PrefixListId))
		add(permission{prefixList: list}, r.Description, err)
	}
	for _, r := range in.UserIdGroupPairs {
		_, err := s.securityGroupIn(g.vpc, val(r.GroupId))
		add(permission{groupID: val(r.GroupId)}, r.Description, err)
	}
	if len(rules) == 0 {
		return nil, cmp.Or(failure, missing("CidrIp, CidrIpv6, PrefixListId or GroupId"))
	}
	return rules, failure
}

var protocolNames = map[string]string{"1": "icmp", "6": "tcp", "17": "udp", "58": "icmpv6", "all": allProtocols}

func parsePorts(in ec2types.IpPermission) (permission, error) {
	protocol := strings.ToLower(val(in.IpProtocol))
	p := permission{
		protocol: cmp.Or(protocolNames[protocol], protocol), from: valOr(in.FromPort, -1), to: valOr(in.ToPort, -1),
	}
	switch p.protocol {
	case "tcp", "udp":
		if p.from < 0 || p.to > 65535 || p.from > p.to {
			return p, badValue("Invalid value for portRange. TCP and UDP need both from and to ports, in order, within 0-65535")
		}
	case "icmp", "icmpv6":
		unstated := p.protocol == "icmp" && (in.FromPort == nil || in.ToPort == nil)
		if unstated || min(p.from, p.to) < -1 || max(p.from, p.to) > 255 || p.from == -1 && p.to != -1 {
			return p, badValue("ICMP needs a type and a code from -1 to 255, and all types imply all codes")
		}
	default:
		if number, err := strconv.Atoi(p.protocol); err != nil || number < -1 || number > 255 {
			return p, badValue("Invalid value %q for IP protocol. Unknown protocol.", protocol)
		}
		// Other protocols open every port, whatever the request says.
		p.from, p.to = -1, -1
	}
	return p, nil
}
