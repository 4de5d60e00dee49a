package serving

import (
	"slices"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

func certs(first, last int) (arns []string) {
	for number := first; number <= last; number++ {
		arns = append(arns, cert(number))
	}
	return arns
}

func eitherWayOfListedDefaults(t *testing.T, test func(*world)) {
	for name, stays := range map[string]bool{"a listed default can leave the list": false, "it cannot": true} {
		t.Run(name, func(t *testing.T) {
			test(newWorld(t, options{AWS: awssim.Options{Unsure: awssim.Unsure{ListedDefaultStays: stays}}}))
		})
	}
}

// offers checks what SNI clients can get: the list, or the default if the list is empty.
func (w *world) offers(port int32, arns ...string) {
	w.t.Helper()
	listener := w.listener(port)
	equal(w, "default certificate", listener.DefaultCertificate, arns[0])
	if len(listener.Certificates) > 0 || len(arns) > 1 {
		same(w, "listed certificates", listener.Certificates, arns...)
	}
}

func TestEveryRotationOffersExactlyTheStatedCertificates(t *testing.T) {
	eitherWayOfListedDefaults(t, func(w *world) {
		w.create(annotations{"listener-attributes.TCP-80": "tcp.idle_timeout.seconds=600"})
		for _, arns := range [][]string{
			{cert(1), cert(2)}, {cert(1), cert(3)}, {cert(3), cert(1)}, {cert(4), cert(1)},
			{cert(4)}, {cert(5)}, {cert(6), cert(5)}, {cert(5)},
		} {
			w.change(annotations{"listener-attributes.TCP-80": "", "ssl-cert": list(arns...)})
			w.offers(80, arns...)
		}
		w.MustLeaveNothing()
	})
}

// The AWS Load Balancer Controller lists even a sole certificate, and an adoption does not mark it.
func TestAReplacedDefaultLeavesTheListWhoeverListedIt(t *testing.T) {
	eitherWayOfListedDefaults(t, func(w *world) {
		w.create(annotations{"ssl-cert": cert(1)})
		w.customised = true
		for _, arn := range []string{cert(1), cert(9)} {
			call(w, w.ELB.AddListenerCertificates, &elb.AddListenerCertificatesInput{
				ListenerArn: new(w.listener(80).ARN), Certificates: []elbtypes.Certificate{{CertificateArn: &arn}},
			})
		}
		w.change(annotations{"ssl-cert": cert(2)})
		equal(w, "default", w.listener(80).DefaultCertificate, cert(2))
		same(w, "listed certificates", w.listener(80).Certificates, cert(9))
	})
}

func TestDefaultsAreListedOnlyWhileTheQuotaHasRoom(t *testing.T) {
	w := serve(t, annotations{"ssl-cert": list(certs(1, 12)...)}, tcp(443, 8443), tcp(444, 8443))
	w.offers(444, certs(1, 12)...)
	w.mustLackEvent("DefaultCertificateUnlisted")
	w.change(annotations{"ssl-cert": list(certs(1, 13)...)})
	same(w, "listed certificates", w.listener(443).Certificates, certs(2, 13)...)
	w.MustHaveEvent(web, "DefaultCertificateUnlisted", "25")
	w.change(annotations{"ssl-cert": list(certs(1, 12)...)})
	w.offers(443, certs(1, 12)...)
}

func TestCertificatesThatStayAreServedThroughoutAtTheQuota(t *testing.T) {
	w := serve(t, annotations{"ssl-cert": list(certs(1, 25)...)})
	w.try(annotations{"ssl-cert": list(certs(2, 26)...)})
	dropped := w.RunUntil(time.Minute, func() bool {
		return slices.ContainsFunc(certs(2, 25), func(arn string) bool {
			return !slices.Contains(w.listener(80).Certificates, arn)
		})
	})
	equal(w, "a wanted certificate was off the listener", dropped, false)
	w.converge()
	w.offers(80, certs(2, 26)...)
}
