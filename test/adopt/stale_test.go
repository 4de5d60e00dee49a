package adopt

import (
	"fmt"
	"strings"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/cmd/nlbsync/adopt"
	"nlbsync.dev/nlbsync/test/harness"
)

// staleFor comes close to what the stack allows for.
const staleFor = 15 * time.Second

// underStaleReads runs a test in accounts where half of the reads are out of date. The seed decides which.
func underStaleReads(t *testing.T, name string, seeds int, test func(*stage)) {
	for seed := range seeds {
		t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
			t.Parallel()
			s := newStage(t, func(o *harness.Options) { o.Seed, o.Sweep, o.AWS.StaleReads = uint64(seed), true, staleFor })
			s.Run(staleFor)
			test(s)
		})
	}
}

// groupsMade counts names, since a create is repeated until AWS shows its result.
func (s *stage) groupsMade() int {
	made := map[string]bool{}
	for _, call := range s.Calls {
		if input, ok := call.Input.(*elb.CreateTargetGroupInput); ok {
			made[*input.Name] = true
		}
	}
	return len(made)
}

func TestAdoptsUnderStaleReads(t *testing.T) {
	for _, test := range makings {
		underStaleReads(t, test.name, 3, func(s *stage) {
			s.add("web", test.fixture)
			s.Sweep = false // it would make up for what the command left undone
			s.adopt("web")
			same(s.t, "load balancers and security groups made", s.count("CreateLoadBalancer")+s.count("CreateSecurityGroup"), 0)
			same(s.t, "target groups made", s.groupsMade(), test.newGroups)
			same(s.t, "old node rules", s.oldRules(), nil)
			same(s.t, "steps left", s.preview("web").Steps, nil)
			s.finish()
		})
	}
}

// oldRules are cloud-provider-aws's CIDR rules, which an NLB with security groups does not need.
func (s *stage) oldRules() (left []string) {
	for _, group := range s.AWS.Snapshot().SecurityGroups {
		for _, rule := range group.Rules {
			if strings.HasPrefix(rule.Description, "kubernetes.io/rule/nlb/") && len(s.Balancer("web").SecurityGroups) > 0 {
				left = append(left, rule.Description)
			}
		}
	}
	return left
}

// As with --all, each adoption starts while AWS may still hide the one before.
func TestAdoptsInARowUnderStaleReads(t *testing.T) {
	for name, f := range map[string]fixture{
		"the backend group":   lbcIP,
		"a health check port": {making: making{origin: adopt.CCM, public: true, healthPort: 10256}},
	} {
		underStaleReads(t, name, 6, func(s *stage) {
			s.add("api", f)
			s.add("web", f)
			s.Must(s.tryAdopt("api"))
			s.Must(s.tryAdopt("web"))
			s.Must(s.tryAdopt("web"))
			s.mustBeAdopted("api")
			s.mustBeAdopted("web")
			s.finish()
		})
	}
}

func TestReleasesUnderStaleReads(t *testing.T) {
	for name, f := range map[string]fixture{"LBC": lbcIP, "CCM": ccm} {
		underStaleReads(t, name, 6, func(s *stage) {
			s.add("web", f)
			s.Must(s.tryAdopt("web"))
			s.Must(s.tryRelease("web"))
			s.mustBeReleased("web")
			same(s.t, "what is nlbsync's", s.Describe(), nil)
		})
		underStaleReads(t, name+", and adopts at once", 6, func(s *stage) {
			s.add("web", f)
			s.adopt("web")
			s.Must(s.tryRelease("web"))
			s.adopt("web")
			s.finish()
		})
	}
}
