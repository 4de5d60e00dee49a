package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/convert"
)

// breakable serves a handler on loopback while works is true.
func breakable(t *testing.T, handler http.Handler) (address string, works *atomic.Bool) {
	works = new(atomic.Bool)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if works.Load() {
			handler.ServeHTTP(w, r)
		} else {
			http.Error(w, "broken", http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, works
}

func podIdentityAgent(w http.ResponseWriter, _ *http.Request) {
	_, _ = fmt.Fprintf(w, `{"AccessKeyId": "test", "SecretAccessKey": "test", "Token": "test", "Expiration": %q}`,
		time.Now().Add(time.Hour).Format(time.RFC3339))
}

func (p replica) leads() bool {
	return strings.Contains(p.get("/metrics"), "nlbsync_forwarder_services ")
}

func (p replica) logged(text string) bool {
	return strings.Contains(string(must(os.ReadFile(p.log))), text)
}

// TestOnlyAReplicaThatReachesAWSLeads follows one replica as its node's agent and egress fail. Each step builds on
// the last.
func TestOnlyAReplicaThatReachesAWSLeads(t *testing.T) {
	const lease = "--lease-duration=3s"
	r := newRig(t, false)
	agent, agentWorks := breakable(t, http.HandlerFunc(podIdentityAgent))
	egress, egressWorks := breakable(t, httputil.NewSingleHostReverseProxy(must(url.Parse(r.endpoint))))
	nameless := r.launch([]string{"AWS_ENDPOINT_URL=" + r.endpoint}, lease)
	unlucky := r.launch([]string{"AWS_ENDPOINT_URL=" + egress, "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + agent},
		lease, "--inventory-interval=200ms")
	for p, advice := range map[replica]string{nameless: "delete this pod", unlucky: "Pod Identity agent"} {
		r.await("it says "+advice, func() bool { return strings.Contains(p.get("/readyz"), advice) && p.logged(advice) })
	}
	if _, err := r.Client.CoordinationV1().Leases(leaseNamespace).Get(t.Context(), convert.LeaseName,
		get); !apierrors.IsNotFound(err) {
		t.Fatalf("a replica without credentials stood for election: %v", err)
	}

	agentWorks.Store(true)
	r.await("it leads once it has credentials", func() bool { return unlucky.ready() && unlucky.leads() })
	standby := r.start("--lease-duration=10s")
	_, first := awaitEvent(r, func(*events.Inventory) bool { return true })
	r.await("the standby has taken over", func() bool { return standby.leads() && !unlucky.leads() })
	if !unlucky.logged("nothing was published") || unlucky.get("/healthz") != "ok\n" {
		t.Error("it must say why it gave up the Lease, and stay alive")
	}

	egressWorks.Store(true)
	standby.Stop(time.Minute)
	r.await("it leads again, in a later term", func() bool {
		_, newest := awaitEvent(r, func(*events.Inventory) bool { return true })
		return newest.Version.Term > first.Version.Term && unlucky.leads()
	})
	if nameless.ready() || nameless.logged("standing by") {
		t.Error("the replica without credentials must never be ready or stand")
	}
}
