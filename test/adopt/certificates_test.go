package adopt

import (
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/cmd/nlbsync/adopt"
	"nlbsync.dev/nlbsync/test/harness"
)

func TestAnAdoptedCertificateLeavesTheListWhenItIsReplaced(t *testing.T) {
	s := newStage(t)
	s.add("web", fixture{
		making:      making{origin: adopt.LBC, ip: true, certificate: certificate},
		annotations: annotations{"ssl-cert": certificate, "ssl-ports": "443"},
	})
	for _, listener := range s.originals["web"].Listeners {
		if listener.Protocol == "TLS" {
			_, err := s.ELB.AddListenerCertificates(ctx, &elb.AddListenerCertificatesInput{
				ListenerArn: &listener.ARN, Certificates: []types.Certificate{{CertificateArn: new(certificate)}},
			})
			s.Must(err)
		}
	}
	s.adopt("web")
	s.Annotate("web", annotations{"ssl-cert": harness.Certificate(2)})
	s.converge()
	listener, _ := s.Listener("web", 443)
	same(t, "certificates", append(listener.Certificates, listener.DefaultCertificate), []string{harness.Certificate(2)})
}
