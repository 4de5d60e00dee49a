package record

import (
	"maps"
	"slices"
	"time"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/pace"
	"nlbsync.dev/nlbsync/shared/spec"
	"nlbsync.dev/nlbsync/shared/topology"
)

// AcceptService stores a ServiceChanged or a ServiceDeleted, and reports whether it was news.
func (r *Record) AcceptService(event events.Event, now time.Time) bool {
	rebound := r.join(event.ClusterUID)
	if !event.Version.After(r.Version) {
		return false
	}
	hashBefore, wasPaused := r.InputHash(), r.Controls().Paused
	r.Version, r.Service, r.Deletion = event.Version, nil, nil
	switch payload := event.Payload.(type) {
	case *events.Service:
		r.Service = payload
	case *events.Deletion:
		r.Deletion = payload
	}
	r.Evidence.AbsentSince, r.Evidence.Orphaned, r.Evidence.Mixed = time.Time{}, false, false
	// The forwarder may have shown Reconciling for an edit that we never saw, so it is owed a status either way.
	r.Status.Digest = ""
	if r.InputHash() == hashBefore && !rebound {
		return true
	}
	r.ChangeID, r.Status.ReadyFor = event.ChangeID, ""
	work := r.Want(topology.LoadBalancer, pace.Edits, now)
	work.Blocker, work.Warnings, work.Note, work.Drift = nil, nil, "", false
	work.Recheck = work.Recheck || rebound
	if wasPaused && !r.Controls().Paused {
		r.resume(now)
	}
	return true
}

// AcceptEndpoints notes newer endpoints, and reports whether they were news.
func (r *Record) AcceptEndpoints(header events.Header, endpoints *events.Endpoints, now time.Time) bool {
	r.join(header.ClusterUID)
	if !header.Version.After(r.Endpoints.Version) {
		return false
	}
	gated, awaited := false, r.AwaitsPods()
	for _, backend := range endpoints.Backends {
		for _, set := range backend.Sets {
			for _, endpoint := range set.Endpoints {
				gated = gated || endpoint.GatedPod != ""
			}
		}
	}
	// An answer about asked addresses has the hash of the question's cause.
	changed := endpoints.Hash != r.Endpoints.Hash || len(r.Targets.Asked) > 0
	r.Endpoints = EndpointsRef{Hash: endpoints.Hash, Version: header.Version, Gated: gated}
	if changed && (gated || len(r.Resources.Groups) > 0 || len(r.Targets.ClearedPods) > 0) {
		r.ChangeID = header.ChangeID
		r.Want(topology.Targets, pace.Pods, now)
	}
	if ports := r.CheckPorts.Following(endpoints); awaited || !maps.Equal(ports, r.CheckPorts) {
		if r.CheckPorts = ports; r.Service != nil {
			r.Want(topology.LoadBalancer, pace.Edits, now)
		}
	}
	return true
}

// AwaitsPods reports whether a new Service's health check depends on endpoints, which come just after the Service.
func (r *Record) AwaitsPods() bool {
	return r.Service != nil && r.Endpoints.Hash == "" && len(r.Names()) == 0 &&
		spec.NeedsPodPorts(r.Service.Ports) && spec.UsesPodTargets(r.Service.Annotations)
}

// join forgets another cluster's input, whose versions do not compare with this one's.
func (r *Record) join(clusterUID string) (rebound bool) {
	if r.ClusterUID == clusterUID {
		return false
	}
	rebound = r.ClusterUID != ""
	r.ClusterUID, r.Version, r.Endpoints = clusterUID, events.Version{}, EndpointsRef{}
	r.Service, r.Deletion = nil, nil
	r.Resources.Applied = ""
	r.Evidence.AbsentSince, r.Evidence.Orphaned = time.Time{}, false
	return rebound
}

// MarkOrphan writes clean-up's verdict as a tombstone. Only an event newer than
// the evidence overturns it.
func (r *Record) MarkOrphan(evidence events.Version, now time.Time) {
	deletion := &events.Deletion{Ref: r.Ref(), Hash: "orphaned"}
	// Of the Service's last wishes only this one outlives it: no one is left to lift a pause.
	if r.Controls().Retain {
		deletion.Annotations = map[string]string{names.TagDeletion: names.PolicyRetain}
	}
	r.Service, r.Deletion = nil, deletion
	if evidence.After(r.Version) {
		r.Version = evidence
	}
	r.Evidence.Orphaned, r.Evidence.Unconfirmed = true, false
	r.Want(topology.LoadBalancer, pace.Edits, now)
	r.resume(now)
}

// resume ends the slow pace of the workers that a pause has held back.
func (r *Record) resume(now time.Time) {
	for _, worker := range Workers {
		if r.Work[worker].Pending() {
			r.Want(worker, pace.Edits, now)
		}
	}
}

// Orphanable reports whether only clean-up can remove the resources, should the Service be gone.
func (r *Record) Orphanable() bool {
	return (r.Deletion == nil || r.Controls().Paused) && !r.Resources.Retained
}

// TakeIn notes a resource that bears the Service's tags. Evidence gathered before it was seen counts no more.
func (r *Record) TakeIn(found Found, clusterUID string, retained bool, now time.Time) {
	r.Found = append(slices.Clone(r.Found), found)
	r.Evidence.FoundAt, r.Evidence.AbsentSince = now, time.Time{}
	if r.InputHash() != "" {
		return
	}
	r.Resources.Retained = r.Resources.Retained || retained
	if r.ClusterUID == "" {
		r.ClusterUID = clusterUID
	}
	// One resource of another cluster's is enough to keep this one's inventories from marking it an orphan.
	r.Evidence.Mixed = r.Evidence.Mixed || r.ClusterUID != clusterUID
}
