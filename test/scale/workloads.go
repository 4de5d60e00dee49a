package scale

import (
	"context"
	"slices"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/test/harness"
)

// podChangeGap is the mean time between pod changes behind a bulk workload.
const podChangeGap = 10 * time.Second

// Result is one workload's outcome.
type Result struct {
	Usage
	// Took is the time to converge, and Floor the least that AWS's buckets allow.
	Took, Floor time.Duration
	// Pods holds the time from each pod change until all of its Service's groups had it.
	Pods Latencies
}

// Ratio is how many times the floor the workload took.
func (r Result) Ratio() float64 { return float64(r.Took) / float64(r.Floor) }

// Create applies Services with ip targets all at once, and waits until each is Ready.
func (f *Fleet) Create(services int) Result {
	f.begin("create")
	f.awaitReady(f.add(services, "ip"))
	usage := f.end()
	return Result{Took: usage.Elapsed, Floor: createFloor(services), Usage: usage}
}

// Idle lets time pass with no change.
func (f *Fleet) Idle(d time.Duration) Usage {
	f.begin("idle")
	f.runFor(d)
	return f.end()
}

// Retag adds a tag to every Service at once, while pods come and go.
func (f *Fleet) Retag() Result {
	services := slices.Concat(f.ipServices, f.instanceServices)
	f.track()
	f.begin("retag")
	for _, name := range services {
		f.world.Annotate(name, harness.Annotations{tagsKey: "team=payments"})
	}
	f.runUntil(func() bool {
		f.churn(f.ipServices)
		return f.usage.Actions["AddTags"] >= (1+2*Ports)*len(services) && f.usage.Actions["CreateTags"] >= len(services)
	})
	result := f.conclude(f.usage.Elapsed, retagFloor(len(services)))
	account := f.world.AWS.Snapshot()
	for _, balancer := range account.LoadBalancers {
		f.mustBeTagged(balancer.Name, balancer.Tags)
		for _, listener := range balancer.Listeners {
			f.mustBeTagged(listener.ARN, listener.Tags)
		}
	}
	for _, group := range account.TargetGroups {
		f.mustBeTagged(group.Name, group.Tags)
	}
	return result
}

func (f *Fleet) mustBeTagged(resource string, tags map[string]string) {
	if tags["team"] != "payments" {
		f.t.Fatalf("the retag missed %s, which has %v", resource, tags)
	}
}

// conclude waits for the pod changes that are under way, so that the slowest are counted too.
func (f *Fleet) conclude(took, floor time.Duration) Result {
	r := f.registry
	f.runUntil(func() bool { return len(r.awaited) == 0 })
	return Result{Took: took, Floor: floor, Pods: r.latencies, Usage: f.end()}
}

// churn is one second of pods coming and going at random.
func (f *Fleet) churn(services []string) {
	if len(services) > 0 && f.random.Int64N(int64(podChangeGap)) < int64(time.Second) {
		f.changePod(services[f.random.IntN(len(services))])
	}
}

func (f *Fleet) changePod(service string) {
	if pods := f.world.Pods(service); len(pods) > podsPerService {
		f.removePod(pods[0])
	} else {
		f.addPod(service)
	}
}

func (f *Fleet) addPod(service string) {
	f.registry.expect(service, podChange{f.world.AddPod(harness.Pod{App: service}).Address, true, f.world.Now()})
}

func (f *Fleet) removePod(pod *harness.Pod) {
	f.world.RemovePod(pod.Name)
	f.registry.expect(pod.App, podChange{pod.Address, false, f.world.Now()})
}

// PodChanges makes a pod change every two seconds, each on the next Service.
func (f *Fleet) PodChanges(count int) Usage {
	f.track()
	f.begin("pod changes")
	for i := range count {
		f.changePod(f.ipServices[i%len(f.ipServices)])
		f.runFor(2 * time.Second)
	}
	return f.conclude(0, 0).Usage
}

// Flap has the first Service replace a pod and edit a setting every second, which
// alone asks for more than the buckets hold. Pods holds the other Services' changes.
func (f *Fleet) Flap(d time.Duration) Result {
	flapping := f.ipServices[0]
	r := f.track()
	f.begin("flap")
	f.runUntil(func() bool {
		f.world.AddPod(harness.Pod{App: flapping})
		f.world.Scale(flapping, podsPerService)
		f.world.Annotate(flapping, harness.Annotations{"healthcheck-interval": []string{"10", "20", "30"}[f.random.IntN(3)]})
		f.churn(f.ipServices[1:])
		return f.usage.Elapsed >= d
	})
	others := f.conclude(d, 0)
	// Held back is not forgotten: the last state must still land.
	f.registry = r
	for _, pod := range f.world.Pods(flapping) {
		r.expect(flapping, podChange{pod.Address, true, f.world.Now()})
	}
	f.begin("flap")
	others.Took = f.conclude(0, 0).Elapsed
	return others
}

// Sharing is how a retag and another tool in the account got on.
type Sharing struct {
	// Ours is the part of the bucket's refill that the retag took.
	Ours float64
	// Calls and Throttled are the other tool's.
	Calls, Throttled int
}

// RetagBeside retags every Service while another tool takes that share of the same bucket.
func (f *Fleet) RetagBeside(share float64) (sharing Sharing) {
	w, refill := f.world, awssim.DefaultBuckets().ELBMutating.Refill
	foreign := foreignGroup(w, 0)
	w.Run(awssim.RealisticDelays().ReadLag)
	f.begin("retag beside another tool")
	for _, name := range f.ipServices {
		w.Annotate(name, harness.Annotations{tagsKey: "team=search"})
	}
	f.runUntil(func() bool {
		for ; float64(sharing.Calls) < f.usage.Elapsed.Seconds()*refill*share; sharing.Calls++ {
			_, err := w.ELB.AddTags(context.Background(), &elb.AddTagsInput{
				ResourceArns: []string{foreign}, Tags: []types.Tag{{Key: new("owner"), Value: new("other")}},
			})
			if isThrottled(err) {
				sharing.Throttled++
			} else {
				w.Must(err)
			}
		}
		return f.usage.Actions["AddTags"] >= (1+2*Ports)*len(f.ipServices)
	})
	usage := f.end()
	sharing.Ours = float64(usage.Actions["AddTags"]) / usage.Elapsed.Seconds() / refill
	return sharing
}
