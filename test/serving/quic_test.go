package serving

import (
	"fmt"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/sandbox/awssim"
)

func TestAPodAtItsPredecessorsAddressGetsItsOwnServerID(t *testing.T) {
	for _, keeps := range []bool{false, true} {
		for _, stale := range []time.Duration{0, 15 * time.Second} {
			t.Run(fmt.Sprint("draining keeps the ID=", keeps, ", stale reads=", stale), func(t *testing.T) {
				w := newWorld(t, options{
					AWS: awssim.Options{StaleReads: stale, Unsure: awssim.Unsure{DrainingKeepsServerID: keeps}},
				})
				w.addQUICPod("AAAAAAAAAAE=")
				pod := w.addQUICPod("AAAAAAAAAAI=")
				w.create(ip(annotations{"disable-nlb-sg": "true", "quic-enabled-ports": "443", "healthcheck-port": "8080"}),
					udp(443, 8443))
				w.Calls = nil
				pod.Containers[0].Env[0].Value = "AAAAAAAAAAM="
				w.UpdatePod(pod)
				w.converge()
				var ids []string
				for _, target := range w.group(443).Targets {
					ids = append(ids, target.QUICServerID+" "+target.State)
				}
				same(w, "targets", ids, "0x0000000000000001 healthy", "0x0000000000000003 healthy")
				equal(w, "registrations", w.calls("RegisterTargets"), map[bool]int{false: 1, true: 2}[keeps])
			})
		}
	}
}
