package serving

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nlbsync.dev/nlbsync/test/harness"
)

// manifest returns a function that rolls the annotations of "web" back to what they are now.
func (w *world) manifest() (rollBack func()) {
	before := w.Service(web).DeepCopy().Annotations
	return func() { w.Edit(web, func(service *corev1.Service) { service.Annotations = before }) }
}

func TestRollingBackAReplacementKeepsTheFirstBalancer(t *testing.T) {
	edits := map[string]struct{ from, to annotations }{
		"going public":             {nil, annotations{"scheme": "internet-facing"}},
		"going public the old way": {nil, annotations{"internal": "false"}},
		"going internal":           {annotations{"scheme": "internet-facing"}, annotations{"scheme": "internal"}},
		"dropping security groups": {nil, annotations{"disable-nlb-sg": "true"}},
	}
	stages := map[string]func(w *world, old string){
		"before the hostname moves": func(w *world, _ string) {
			w.await("a second balancer", func() bool { return w.balancers() == 2 })
		},
		"during the overlap": func(w *world, old string) { w.awaitHandOver(old); w.Run(9 * time.Minute) },
		"with the table lost": func(w *world, old string) {
			w.awaitHandOver(old)
			w.Messages.EmptyTable()
		},
	}
	for name, edit := range edits {
		for stage, reach := range stages {
			t.Run(name+" "+stage, func(t *testing.T) {
				w := newWorld(t, options{Sweep: true})
				w.create(ip(edit.from))
				first, hostname, rollBack := w.nlb().ARN, w.Hostname(web), w.manifest()
				w.try(annotations{allowReplacement: "true", overlap: "10m"})
				w.try(edit.to)
				reach(w, hostname)
				rollBack()
				w.converge()
				equal(w, "balancer", w.nlb().ARN, first)
				equal(w, "balancers", w.balancers(), 1)
			})
		}
	}
}

func TestRollingBackAfterTheOverlapSaysThatItIsStillPublic(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(nil))
	rollBack := w.manifest()
	w.replace()
	w.converge()
	rollBack()
	w.try(nil, ports(tcp(80, 8080), tcp(22, 2222)))
	w.refuses("ReplacementRequired", "still public", "scheme: internet-facing", allowReplacement)
	w.mustServe(80)
	w.Messages.EmptyTable()
	w.says("ReplacementRequired", "still public")
	w.try(annotations{allowReplacement: "true"})
	w.converge()
	equal(w, "scheme", w.nlb().Scheme, "internal")
	w.MustLeaveNothing()
}

func TestConsentWithdrawnBeforeTheHandOverStopsTheReplacement(t *testing.T) {
	w := serve(t, ip(nil))
	old := w.replace()
	w.try(nil, deadPort)
	w.says("NewTargetsUnhealthy")
	w.try(annotations{allowReplacement: ""}, targetPort("8080"))
	w.says("ReplacementRequired")
	equal(w, "hostname", w.Hostname(web), old)
}

func TestARetainedPublicBalancerDoesNotServeAServiceWithoutAScheme(t *testing.T) {
	w := serve(t, ip(annotations{"scheme": "internet-facing", "nlbsync.dev/deletion-policy": "Retain"}))
	public := w.nlb().ARN
	w.Delete(web)
	w.Settle()
	w.submit(ip(nil))
	w.refuses("ReplacementRequired", "still public")
	w.try(annotations{allowReplacement: "true"})
	exposed := w.RunUntil(30*time.Minute, func() bool { return len(w.AWS.Paths(public, 80, "tcp", harness.Client)) > 0 })
	equal(w, "the pods were reached through the public balancer", exposed, false)
	w.converge()
	equal(w, "scheme", w.nlb().Scheme, "internal")
	w.MustLeaveNothing()
}

func TestRemovingAnAnnotationThatWidensUndoesIt(t *testing.T) {
	for name, wider := range map[string]annotations{
		"IPv6 clients":          {"ip-address-type": "dualstack"},
		"the internet gateway":  {"ip-address-type": "dualstack", "attributes": "ipv6.deny_all_igw_traffic=false"},
		"unchecked PrivateLink": {"inbound-sg-rules-on-private-link-traffic": "off"},
		"ICMP":                  {"enable-icmp-for-path-mtu-discovery": "on"},
		"TLS 1.0":               {"ssl-negotiation-policy": "ELBSecurityPolicy-TLS-1-0-2015-04"},
	} {
		t.Run(name, func(t *testing.T) {
			w := serve(t, ip(annotations{"ssl-cert": cert(1)}))
			rollBack := w.manifest()
			w.change(wider)
			rollBack()
			w.converge()
		})
	}
}
