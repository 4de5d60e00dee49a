package serving

import (
	"context"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/shared/aws/cloud"
	"nlbsync.dev/nlbsync/shared/names"
)

const (
	tls10     = "ELBSecurityPolicy-2016-08"
	tls12     = "ELBSecurityPolicy-TLS13-1-2-2021-06"
	tls13     = "ELBSecurityPolicy-TLS13-1-3-2021-06"
	tlsPolicy = "ssl-negotiation-policy"
)

func (w *world) setPolicyByHand(port int32, policy string) {
	call(w, w.ELB.ModifyListener, &elb.ModifyListenerInput{ListenerArn: new(w.listener(port).ARN), SslPolicy: &policy})
}

// serveOldTLS starts a world whose listener is as release 0.1.0 made it.
func serveOldTLS(t *testing.T) *world {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(annotations{"ssl-cert": cert(1)}))
	w.customised = true
	w.Must(cloud.Clients{ELB: w.ELB}.RemoveTags(context.Background(), w.listener(80).ARN, []string{
		names.TagSettings + "1",
	}))
	w.setPolicyByHand(80, tls10)
	return w
}

func TestANewTLSListenerAdmitsOnlyTLS12AndLater(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(annotations{"ssl-cert": cert(1)}))
	equal(w, "policy", w.listener(80).SSLPolicy, tls12)
	w.setPolicyByHand(80, tls10)
	w.converge()
	w.MustHaveEvent(web, "DriftRepaired", tls12)
}

func TestAnOldListenerKeepsItsPolicy(t *testing.T) {
	w := serveOldTLS(t)
	before := w.Writes()
	w.converge()
	w.Messages.EmptyTable()
	w.converge()
	equal(w, "writes", w.Writes()-before, 0)

	w.change(annotations{"ssl-cert": list(cert(2), cert(3))}, ports(tcp(80, 8081), tcp(443, 8443)))
	equal(w, "the old port's policy", w.listener(80).SSLPolicy, tls10)
	equal(w, "the new port's policy", w.listener(443).SSLPolicy, tls12)
}

func TestWhatEndsAnOldListenersPolicy(t *testing.T) {
	for name, edit := range map[string]func(w *world){
		"naming one and dropping it": func(w *world) {
			w.change(annotations{tlsPolicy: tls13})
			equal(w, "policy", w.listener(80).SSLPolicy, tls13)
			w.try(annotations{tlsPolicy: ""})
		},
		"naming the same and dropping it": func(w *world) {
			w.change(annotations{tlsPolicy: tls10})
			w.try(annotations{tlsPolicy: ""})
		},
		"a time as TCP": func(w *world) {
			w.change(annotations{"ssl-cert": ""})
			w.try(annotations{"ssl-cert": cert(1)})
		},
		"a replacement": func(w *world) { w.replace() },
	} {
		t.Run(name, func(t *testing.T) {
			w := serveOldTLS(t)
			edit(w)
			w.customised = false
			w.converge()
			equal(w, "policy", w.listener(80).SSLPolicy, tls12)
		})
	}
}
