package cli_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/record"
)

// unreachable is no HTTP status: the server has stopped.
const unreachable = 0

// inFakeCluster points the context at an API server that answers so. With 200, it is an empty cluster.
func (r rig) inFakeCluster(status int) rig {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch path := request.URL.Path; {
		case status != http.StatusOK:
			w.WriteHeader(status)
		case strings.HasSuffix(path, "/namespaces/kube-system"):
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"uid": "a-laptop"}}`)
		case strings.HasSuffix(path, "/leases"):
			fmt.Fprint(w, `{"apiVersion": "coordination.k8s.io/v1", "kind": "LeaseList"}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	if r.Cleanup(server.Close); status == unreachable {
		server.Close()
	}
	path := filepath.Join(r.TempDir(), "kubeconfig")
	r.must(os.WriteFile(path,
		fmt.Appendf(nil, "{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: "+
			"{server: %q}}]}", server.URL), 0o600))
	return r.with("KUBECONFIG=" + path)
}

func rebindWrongly(r rig) {
	r.must(r.box.WaitInventory(r.Context()))
	r.inFakeCluster(http.StatusOK).run(1, "", "rebind", "--yes").says("has no forwarder", "nothing was changed")
	r.run(0, "", "rebind").says("already bound")
}

func interruptCleanup(r rig) {
	r.strayGroup("doomed", r.record("web").ClusterUID)
	r.run(0, "", "resync")
	r.eventuallySays("default/doomed: Orphan", "cleanup")
	var deleting atomic.Bool
	proceed := make(chan struct{})
	r.box.SetInterceptor(func(_ context.Context, call simcall.Call, perform func() error) error {
		if call.Action == "DeleteTargetGroup" {
			deleting.Store(true)
			<-proceed
		}
		return perform()
	})
	defer r.box.SetInterceptor(nil)
	var output strings.Builder
	cmd := r.command("cleanup", "--approve", "--yes")
	cmd.Stdout, cmd.Stderr = &output, &output
	func() {
		defer close(proceed)
		r.must(cmd.Start())
		r.eventually("the deletion to start", deleting.Load)
		r.must(cmd.Process.Signal(os.Interrupt))
		if err := cmd.Wait(); err == nil {
			r.must(errors.New("an interrupted command reported success"))
		}
	}()
	outcome{r.T, "", output.String()}.says("Interrupted", "does not stop the deletion")
	r.eventually("the deletion to end", func() bool { return !r.hasGroup("doomed") })
}

// Just after a rebind or the loss of the table, no inventory is on record, although the cluster may be alive.
func clusterNeverHeard(r rig) {
	link, err := r.table().ClusterLink(r.Context())
	r.must(err)
	r.must(link.Update(r.Context(), func(b *record.ClusterLink) error {
		b.Rebind("just-rebound")
		return nil
	}))
	r = r.with("KUBECONFIG=/dev/null")
	r.run(1, "", "cleanup", "--cluster-gone", "--yes", "--timeout", "1ms").says("has no inventory")
	start := time.Now()
	r.run(0, "", "cleanup", "--cluster-gone", "--yes", "--timeout", "1m")
	if took := time.Since(start); took < r.box.Config.Cleanup.Grace.Std() {
		r.Fatalf("it took the cluster for gone after %s", took)
	}
}
