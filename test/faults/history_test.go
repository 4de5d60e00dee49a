package faults

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"nlbsync.dev/nlbsync/infra/sandbox/awssim"
	"nlbsync.dev/nlbsync/shared/cloud"
	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/forwarder/memcluster"
	. "nlbsync.dev/nlbsync/test/harness" //nolint:staticcheck // the harness is this package's vocabulary
)

// TestMain fixes the seed and the count unless the command line gives others, as `make soak` does.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	debug.SetGCPercent(800) // a World is small, and most of what it allocates dies young
	os.Exit(m.Run())
}

var serviceNames = []string{"a", "b", "c"}

type history struct {
	*rapid.T
	w       *World
	names   []string
	deposed *memcluster.Driver
	// previous holds each Service as it was before its last edit, and edited names the last one.
	previous map[string]*corev1.Service
	edited   string
	// needsSweep is set by what can leave traces that only the sweep finds.
	needsSweep bool
}

func drawAccount(t *rapid.T) awssim.Options {
	flip := func(name string) bool { return rapid.Bool().Draw(t, name) }
	account := awssim.Options{Delays: ShortDelays(), Throttle: flip("rate limits"), PageLimit: rapid.SampledFrom([]int{0, 0, 2}).Draw(t, "page limit")}
	account.Delays.ReadLag = rapid.SampledFrom([]time.Duration{0, 0, time.Second, 10 * time.Second}).Draw(t, "read lag")
	account.SlowVerdicts = flip("slow verdicts")
	account.StaleReads = rapid.SampledFrom([]time.Duration{0, 0, 2 * time.Second, 15 * time.Second}).Draw(t, "stale reads")
	account.Unsure = awssim.Unsure{
		RepeatTags:               awssim.RepeatTags(rapid.IntRange(0, 2).Draw(t, "repeat tags")),
		RepeatIgnoresHealthCheck: flip("repeat ignores health check"), DeleteAbsentGroupFails: flip("delete absent group fails"),
		RemoveTagsTakesSeveral: flip("remove tags takes several"), DescribeSkipsAbsent: flip("describe skips absent"),
		WeightZeroUnused: flip("weight zero unused"), TimeoutMustBeBelowInterval: flip("timeout below interval"),
		AuthorizeHalfApplies: flip("authorize half applies"), ThrottlingException: flip("throttling code"),
		AbsentResourceSkipsIAM: flip("absent skips IAM"), GroupsPerAction: rapid.SampledFrom([]int{5, 5, 5, 5, 5, 1}).Draw(t, "groups per action"),
	}
	return account
}

func drawChaos(t *rapid.T) Chaos {
	level := func(name string, high float64) float64 {
		return rapid.SampledFrom([]float64{0, high / 4, high}).Draw(t, name)
	}
	return Chaos{
		Drop: level("drop", 0.2), Repeat: level("repeat", 0.3), Delay: level("delay", 0.3), Stall: level("stall", 0.03),
		Kill: level("kill", 0.01), LoseReply: level("lose reply", 0.02), ServerError: level("server error", 0.02), Throttle: level("throttle", 0.04),
	}
}

// TestRandomHistories mixes edits, churn and faults, then demands the state of a fresh create.
func TestRandomHistories(t *testing.T) {
	t.Parallel()
	excused, writes := map[string]int{}, 0
	rapid.Check(t, func(t *rapid.T) {
		account := drawAccount(t)
		w := guarded(t, Options{
			Seed: rapid.Uint64().Draw(t, "seed"), AWS: account, Sweep: rapid.Bool().Draw(t, "sweep"),
			Prepare: (*World).AddUsersGroup,
			Configure: func(c *config.Config) {
				shortGrace(c)
				// A stale read of a new rule suffers both lags, and the promises hold only within the stack's setting.
				c.Timing.StaleFor = max(c.Timing.StaleFor, config.Duration(account.Delays.ReadLag+account.StaleReads+time.Second))
			},
		})
		h := &history{T: t, w: w, previous: map[string]*corev1.Service{}}
		w.AddBackends()
		addForeigners(w)
		w.Apply(DrawService(t, w, serviceNames[0]))
		w.Run(time.Minute)
		w.Chaos = drawChaos(t)
		// With fewer Services and shorter pauses, more steps land in the middle of one another's work.
		h.names = serviceNames[:rapid.SampledFrom([]int{1, 3, 2}).Draw(t, "services")]
		pauses := rapid.SampledFrom([][]time.Duration{
			{time.Second, 12 * time.Second, 100 * time.Millisecond, 40 * time.Second, 0, 2 * time.Minute},
			{3 * time.Second, 500 * time.Millisecond, 7 * time.Second, 16 * time.Second, 31 * time.Second},
		}).Draw(t, "pauses")
		for range rapid.IntRange(12, 24).Draw(t, "steps") {
			h.step()
			w.Run(rapid.SampledFrom(pauses).Draw(t, "pause"))
		}
		h.finish()
		for excuse, count := range w.Excused {
			excused[excuse] += count
		}
		writes += w.Writes()
	})
	// soak.sh adds these lines up.
	t.Logf("%d writes checked", writes)
	for excuse, count := range excused {
		t.Logf("%d cuts excused: %s", count, excuse)
	}
}

func (h *history) step() {
	actions := []func(){
		h.editService, h.editService, h.churnPods, h.undoEdit, h.editService, h.disturb,
		h.editService, h.churnPods, h.churnNodes, h.deleteService, h.undoEdit, h.drift, h.mistypePort,
	}
	actions[rapid.IntRange(0, len(actions)-1).Draw(h.T, "action")]()
}

func (h *history) drawName() string { return rapid.SampledFrom(h.names).Draw(h.T, "service") }

func (h *history) editService() {
	name := h.drawName()
	if h.w.Service(name) == nil {
		h.w.Apply(DrawService(h.T, h.w, name))
		return
	}
	h.edit(name, func(service *corev1.Service) { DrawEdit(h.T, h.w, service) })
}

// edit changes a living Service so that undoEdit can take it back.
func (h *history) edit(name string, change func(*corev1.Service)) {
	if service := h.w.Service(name); service != nil && service.DeletionTimestamp == nil {
		h.previous[name], h.edited = service, name
		h.w.Edit(name, change)
	}
}

// wrongPorts are target ports that no pod has, so a switch to one stalls.
var wrongPorts = []string{fmt.Sprint(DeadPort), "htpp"}

func (h *history) mistypePort() {
	name, port := h.drawName(), rapid.SampledFrom(wrongPorts).Draw(h.T, "wrong port")
	h.edit(name, func(service *corev1.Service) { service.Spec.Ports[0].TargetPort = intstr.Parse(port) })
}

// undoEdit goes back to a state that a stale read may still show.
func (h *history) undoEdit() {
	service, before := h.w.Service(h.edited), h.previous[h.edited]
	if service != nil && service.DeletionTimestamp == nil && service.UID == before.UID {
		h.previous[h.edited] = service
		h.w.Edit(h.edited, func(service *corev1.Service) { service.Annotations, service.Spec = before.Annotations, before.Spec })
	}
}

func (h *history) drift() {
	DrawDrift(h.T, h.w, h.drawName())
	h.needsSweep = true
}

func (h *history) deleteService() {
	name := h.drawName()
	if rapid.Bool().Draw(h.T, "force") {
		h.w.ForceDelete(name)
		h.needsSweep = true
	} else {
		h.w.Delete(name)
	}
}

func (h *history) churnPods() {
	app := rapid.SampledFrom(Apps).Draw(h.T, "app")
	pods := h.w.Pods(app)
	switch change := rapid.SampledFrom([]string{"add", "add gated", "remove", "terminate", "unready", "broken"}).Draw(h.T, "pod change"); {
	case len(pods) == 0 || change == "add" || change == "add gated":
		h.w.AddPod(Pod{App: app, Gated: change == "add gated"})
	case change == "remove":
		h.w.RemovePod(pods[0].Name)
	case change == "broken":
		pods[0].Broken = !pods[0].Broken
		h.w.UpdatePod(pods[0])
	default:
		pods[0].Terminating, pods[0].Unready = pods[0].Terminating || change == "terminate", !pods[0].Unready
		h.w.UpdatePod(pods[0])
	}
}

func (h *history) churnNodes() {
	if nodes := h.w.NodeNames(); len(nodes) > 2 && rapid.Bool().Draw(h.T, "remove node") {
		h.w.RemoveNode(nodes[0])
	} else {
		h.w.AddNode()
	}
}

func (h *history) disturb() {
	name := h.drawName()
	service := h.w.Service(name)
	switch rapid.SampledFrom([]string{"restart", "deposed leader", "empty table", "invalid", "pause", "foreign tag", "no leader"}).Draw(h.T, "disturbance") {
	case "restart":
		h.deposed = h.w.RestartForwarder()
	case "no leader":
		h.w.StopForwarder()
		h.step()
		h.w.Run(20 * time.Second)
		h.w.RestartForwarder()
		h.needsSweep = true
	case "deposed leader":
		if h.deposed != nil {
			h.deposed.Drain(context.Background())
		}
	case "empty table":
		h.w.Messages.EmptyTable()
		h.needsSweep = true
	case "invalid":
		if service != nil {
			h.w.Annotate(name, Annotations{"healthcheck-healthy-threshold": "many"})
		}
	case "pause":
		if service != nil {
			h.w.Annotate(name, Annotations{"nlbsync.dev/paused": "true"})
		}
	default:
		for _, balancer := range h.w.Owned(name).LoadBalancers {
			h.w.Foreign(func() {
				// A new load balancer may not be visible yet, and then there is no tag to keep.
				_, _ = h.w.ELB.AddTags(context.Background(), &elb.AddTagsInput{ResourceArns: []string{balancer.ARN}, Tags: cloud.ELBTags(map[string]string{"cost-centre": "7"})})
			})
		}
	}
}

// finish ends the faults and mends what only a person can. All the rest must mend itself.
func (h *history) finish() {
	w := h.w
	w.Chaos, w.Sweep = Chaos{}, h.needsSweep
	for _, pod := range w.Pods("") {
		pod.Broken = false
	}
	node := w.AddNodeIn("node-last", w.Network.Zones[1].PrivateSubnet)
	for _, app := range Apps {
		w.AddPod(Pod{App: app, Name: fmt.Sprint(app, "-last"), Node: node.Name})
	}
	for _, name := range serviceNames {
		if w.Service(name) != nil {
			w.Edit(name, func(service *corev1.Service) {
				SetAnnotations(service, Annotations{"healthcheck-healthy-threshold": "", "nlbsync.dev/paused": ""})
				w.PlaceIn(service, 0, 1, 2) // a gate stays shut in a zone that the NLB lacks
				if port := &service.Spec.Ports[0]; slices.Contains(wrongPorts, port.TargetPort.String()) {
					port.TargetPort = intstr.FromInt32(8080)
				}
			})
		}
	}
	if w.Sweep {
		w.Run(6 * time.Minute) // a lost deletion ripens into an orphan
	}
	w.Settle()
	for _, name := range serviceNames {
		if w.Service(name) != nil {
			w.MustBeReady(name)
		}
	}
	for _, pod := range w.Pods("") {
		if pod.Gated && !pod.Unready && !pod.Terminating && !w.GateOpen(pod) {
			h.Fatalf("the gate of %s stays closed", pod.Name)
		}
	}
	w.MustEqual(w.Fresh())
	w.MustBeSilent()
	w.MustLeaveNothing()
}
