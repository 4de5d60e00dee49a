package adopt

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

func TestFurtherSecurityGroupsAreReleasedAndAdoptedAgain(t *testing.T) {
	t.Parallel()
	s, blocks := newStage(t), []string{"10.0.0.0/8"}
	for i := range 40 {
		blocks = append(blocks, fmt.Sprintf("172.16.%d.0/24", i))
	}
	s.addNative("web", annotations{"/load-balancer-source-ranges": strings.Join(blocks, ",")})
	groups := s.Balancer("web").SecurityGroups
	same(t, "groups", len(groups), 3)
	s.Must(s.tryRelease("web"))
	s.mustBeReleased("web")

	for _, id := range groups {
		if rules := s.Rules(id); len(rules) > 0 && len(rules) < 60 {
			_, err := s.EC2.AuthorizeSecurityGroupIngress(context.Background(), &ec2.AuthorizeSecurityGroupIngressInput{
				GroupId: &id, IpProtocol: new("tcp"), FromPort: new(int32(22)), ToPort: new(int32(22)), CidrIp: new("0.0.0.0/0"),
			})
			s.Must(err)
		}
	}
	mustMention(t, "the warnings", s.preview("web").Warnings, "stops admitting tcp 22 from 0.0.0.0/0")
	s.adopt("web")
	same(t, "groups", s.Balancer("web").SecurityGroups, groups)
	s.finish()
}
