package record

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/spec"
)

// Resources is the part of the record that the loadbalancer worker writes: which AWS resources exist, and what the
// other workers should put in them.
type Resources struct {
	Balancers      []Balancer      `json:"balancers,omitempty"`
	Groups         []Group         `json:"groups,omitempty"`
	SecurityGroups []SecurityGroup `json:"securityGroups,omitempty"`
	// Serving names the NLB whose hostname the Service shows.
	Serving string `json:"serving,omitempty"`
	// Borrowed are the user's own target groups to which the last good spec sends traffic.
	Borrowed []Borrowed `json:"borrowed,omitempty"`
	// Retained means that the Service is gone and its NLB stays.
	Retained bool `json:"retained,omitempty"`

	// Kept is a copy of the values that an adoption left in the NLB's tags.
	Kept spec.Kept `json:"kept,omitempty"`

	// Selection and Tagging come from the last good spec. They are nil when it is unknown.
	Selection *spec.Selection `json:"selection,omitempty"`
	Tagging   *Tagging        `json:"tagging,omitempty"`

	// Seen is the hash of the last input that the worker has fully considered.
	Seen string `json:"seen,omitempty"`
	// Applied is the digest of the spec that AWS was last brought to, tags aside.
	Applied string `json:"applied,omitempty"`
	// Caveats are the warnings from the pass that set Applied.
	Caveats []events.Notice `json:"caveats,omitempty"`
}

// Tagging is what the tags worker keeps on every resource.
type Tagging struct {
	// User is nil when the user's tags are unknown, and so left alone.
	User map[string]string `json:"user,omitzero"`
	// Deletion is the value of the deletion policy tag, if any.
	Deletion string `json:"deletion,omitempty"`
}

// Named is what all recorded resources have.
type Named struct {
	Name string `json:"name"`
	// ID is the ARN or the group's ID. It is empty until the resource is known to exist and be ours.
	ID string `json:"id,omitempty"`
	// AttemptedAt is written before the create call. For a while after it, "not found" proves nothing.
	AttemptedAt time.Time `json:"attemptedAt,omitzero"`
	// Disowned means that it has lost our tags, so no worker may change it.
	Disowned bool `json:"disowned,omitempty"`
}

// Balancer is one NLB. A Service has two while one replaces the other.
type Balancer struct {
	Named
	DNSName   string   `json:"dnsName,omitempty"`
	Active    bool     `json:"active,omitempty"`
	Zones     []string `json:"zones,omitempty"`
	CrossZone bool     `json:"crossZone,omitempty"`
	// ListenerARNs are ours only.
	ListenerARNs []string `json:"listeners,omitempty"`
	// NodeAccess is nil when unknown.
	NodeAccess *NodeAccess `json:"nodeAccess,omitempty"`
	// ServedPorts are the ports that had healthy targets while waiting to switch to a new target group or NLB. If one has
	// none now, its pods may just be restarting, so the switch still waits for a healthy new target.
	ServedPorts []int32 `json:"servedPorts,omitempty"`
	// RetiredAt is when the Service stopped showing this NLB's hostname.
	RetiredAt time.Time `json:"retiredAt,omitzero"`
}

// ManagesRules reports whether nlbsync manages the node and pod rules for this NLB. It is true while that is unknown.
func (b *Balancer) ManagesRules() bool { return b.NodeAccess == nil || len(b.NodeAccess.Balancer) > 0 }

// NodeAccess lists the peers that nodes and pods must admit for an NLB. Both
// lists are empty when the user manages those rules.
type NodeAccess struct {
	// Balancer is the NLB as a source: the shared security group, or the NLB's subnet blocks if it has no security groups.
	Balancer []string `json:"balancer,omitempty"`
	// Clients are the sources to admit when client IP addresses are preserved.
	Clients []string `json:"clients,omitempty"`
}

// Group is one target group.
type Group struct {
	Named
	Balancer string        `json:"balancer"`
	Identity spec.Identity `json:"identity"`
	// Wanted is false once the spec no longer asks for the target group.
	Wanted bool `json:"wanted,omitempty"`
	// Twin marks a temporary copy of a serving group, on which a changed health check is tried.
	Twin bool `json:"twin,omitempty"`
	// Carrying means that a listener sends it real traffic, or did until RetiredAt. A trial, which attaches a target group
	// at weight 0 or 1 only to have it health-checked, does not count.
	Carrying  bool      `json:"carrying,omitempty"`
	RetiredAt time.Time `json:"retiredAt,omitzero"`
	// Trickled means that a trial has given it weight 1, so it may have connections to drain.
	Trickled bool `json:"trickled,omitempty"`
	// FailedAt is when a trial at weight 1 last found its targets unhealthy.
	FailedAt time.Time `json:"failedAt,omitzero"`
	// TrafficPortTried and TakingOver mark the two stages before a new target group gets traffic: it has passed a TCP
	// check on its traffic port, and then its configured health check.
	TrafficPortTried bool `json:"trafficPortTried,omitempty"`
	TakingOver       bool `json:"takingOver,omitempty"`
	// FormerCheck is the health check to restore if no target passes the new one. It is set only when the new check could
	// not be tried on a twin, and until that check has a result.
	FormerCheck *HealthCheck `json:"formerCheck,omitempty"`
	// CheckFailedFor is the hash of the input whose health check failed and was rolled back.
	CheckFailedFor string `json:"checkFailedFor,omitempty"`
	// Uncheckable is copied from spec.Group: the pods may have no TCP port to check, so failing targets count as serving.
	Uncheckable bool `json:"uncheckable,omitempty"`
	// HostsOnly is copied from spec.Group: only nodes that run a pod of the Service are registered.
	HostsOnly bool `json:"hostsOnly,omitempty"`
	// VerdictsFrom is when health can be trusted again after a change of health check. Until then, a target that fails the
	// new check may still show as healthy.
	VerdictsFrom time.Time `json:"verdictsFrom,omitzero"`

	// These say which node rules the targets need. While a setting changes, they cover both its present and its wanted
	// value. Health check port 0 is the traffic port.
	HealthPorts  []int32 `json:"healthPorts,omitempty"`
	FromClients  bool    `json:"fromClients,omitempty"`
	FromBalancer bool    `json:"fromBalancer,omitempty"`
}

// HealthCheck is the stored form of a spec.HealthCheck.
type HealthCheck struct {
	Protocol           string `json:"protocol"`
	Port               int32  `json:"port,omitempty"`
	Path               string `json:"path,omitempty"`
	SuccessCodes       string `json:"successCodes,omitempty"`
	Interval           int32  `json:"interval"`
	Timeout            int32  `json:"timeout"`
	HealthyThreshold   int32  `json:"healthyThreshold"`
	UnhealthyThreshold int32  `json:"unhealthyThreshold"`
}

// HasTraffic reports whether the group gets new connections.
func (g Group) HasTraffic() bool { return g.Carrying && g.RetiredAt.IsZero() }

// SecurityGroup is a security group that nlbsync creates for one NLB.
type SecurityGroup struct {
	Named
	Balancer string `json:"balancer"`
	// Part counts an NLB's groups from 0. The further ones take the rules that the first has no room for.
	Part int `json:"part,omitempty"`
	// Detached means that the security group is not attached to the NLB, so its rules have no effect.
	Detached bool `json:"detached,omitempty"`
	// Ingress is nil when unknown, which is not the same as empty.
	Ingress []Rule `json:"ingress,omitzero"`
}

// Balancer returns the NLB of that name, or nil.
func (r *Resources) Balancer(name string) *Balancer {
	if i := slices.IndexFunc(r.Balancers, func(b Balancer) bool { return b.Name == name }); i >= 0 {
		return &r.Balancers[i]
	}
	return nil
}

// HasTargets reports whether any group has that target type.
func (r *Resources) HasTargets(targetType string) bool {
	return slices.ContainsFunc(r.Groups, func(g Group) bool { return g.Identity.TargetType == targetType })
}

const (
	groupRole = "nlb=%s listener=%d backend=%s port=%d target=%d/%s"
	twinRole  = " twin"
)

// Role is the value of the target group's role tag. It holds what AWS does not store, so that the record can be
// rebuilt.
func (g Group) Role() string {
	id := g.Identity
	role := fmt.Sprintf(groupRole, g.Balancer, id.ListenerPort, id.Backend, id.BackendPort, id.Port, id.PortName)
	if g.Twin {
		role += twinRole
	}
	return role
}

// ReadRole fills in what Role wrote, and reports whether the tag was well formed.
func (g *Group) ReadRole(role string) bool {
	id := &g.Identity
	var fields string
	fields, g.Twin = strings.CutSuffix(role, twinRole)
	// The scan stops early at an empty port name, so the round trip is the test.
	_, _ = fmt.Sscanf(fields, groupRole, &g.Balancer, &id.ListenerPort, &id.Backend, &id.BackendPort, &id.Port,
		&id.PortName)
	return g.Role() == role
}

// HasRulesToKeep reports whether the group exists, is still ours, and has known rules.
func (g SecurityGroup) HasRulesToKeep() bool { return g.ID != "" && !g.Disowned && g.Ingress != nil }

// Role is the group's role tag.
func (g SecurityGroup) Role() string {
	if g.Part == 0 {
		return "nlb=" + g.Balancer
	}
	return fmt.Sprintf("nlb=%s part=%d", g.Balancer, g.Part)
}

// ReadRole fills in what Role wrote.
func (g *SecurityGroup) ReadRole(role string) {
	balancer, part, _ := strings.Cut(strings.TrimPrefix(role, "nlb="), " part=")
	number, _ := strconv.ParseUint(part, 10, 8)
	g.Balancer, g.Part = balancer, int(number)
}

// Targets is the part of the record that the targets worker writes.
type Targets struct {
	// Groups is keyed by the group's name.
	Groups      map[string]TargetReport `json:"groups,omitempty"`
	ClearedPods []string                `json:"clearedPods,omitempty"`
	// Asked are the addresses of held targets that the endpoints do not mention. The status asks the forwarder whether
	// their pods still run.
	Asked []string `json:"asked,omitempty"`
	// MissingZones are the zones that have targets, but in which the NLB has no subnet.
	MissingZones []string `json:"missingZones,omitempty"`
	// GatedSince is when the present wait for pods' readiness gates began. Polling slows down as it ages, and a new
	// request restarts it.
	GatedSince time.Time `json:"gatedSince,omitzero"`
	// Limits is keyed by the NLB's name.
	Limits map[string]Limit `json:"limits,omitempty"`
	// Health covers the groups that have traffic, and is keyed by the Subject of their ARNs.
	Health map[string]Health `json:"health,omitempty"`
	// UnhealthySince is when polling began for a port that has no healthy target.
	UnhealthySince time.Time `json:"unhealthySince,omitzero"`
	// Selector is the digest of the Service's selector, from the endpoints that Health is based on.
	Selector string `json:"selector,omitempty"`
}

// TargetReport is what the targets worker last did for one group.
type TargetReport struct {
	ARN string `json:"arn"`
	// Filling means that the group cannot join a listener yet: its first targets are only about
	// to be registered, or the NLB has no room for them.
	Filling bool `json:"filling,omitempty"`
	// Digest is that of the targets that the group holds. It is empty while work on them remains.
	Digest string `json:"digest,omitempty"`
	// SecurityGroups and Ports cover every wanted, held and draining target.
	SecurityGroups []string `json:"securityGroups,omitempty"`
	Ports          []int32  `json:"ports,omitempty"`
	// Unplaced means that some target's security group is unknown.
	Unplaced bool `json:"unplaced,omitempty"`
	// Unopened are the rules that targets need on groups which are not the cluster's. Their owners must add them.
	Unopened RuleSet `json:"unopened,omitempty"`
	// HeldSince is when the worker began to hold unwanted targets: to keep them registered because no new target is
	// healthy yet. They are deregistered after timing.hold at the latest.
	HeldSince time.Time `json:"heldSince,omitzero"`
	// Refused are wanted targets that AWS refused to register. They are retried separately, so that the others' call
	// succeeds.
	Refused []string `json:"refused,omitempty"`
	// Added are the targets that this cluster registered in a multi-cluster group.
	Added []string `json:"added,omitempty"`
	// Queued counts the wanted targets that wait for room under a quota.
	Queued int `json:"queued,omitempty"`
	// Reissued are the targets that were registered again with a new QUIC server ID, until AWS shows it.
	Reissued []string `json:"reissued,omitempty"`
}

// Report returns the report on a target group, unless it is about an earlier one of the same name.
func (t Targets) Report(group Group) (TargetReport, bool) {
	if report := t.Groups[group.Name]; group.ID != "" && report.ARN == group.ID {
		return report, true
	}
	return TargetReport{}, false
}

// IDs lists the ARN or ID of everything that is known to exist.
func (r *Resources) IDs() []string {
	var ids []string
	for _, balancer := range r.Balancers {
		ids = append(append(ids, balancer.ID), balancer.ListenerARNs...)
	}
	for _, group := range r.Groups {
		ids = append(ids, group.ID)
	}
	for _, group := range r.SecurityGroups {
		ids = append(ids, group.ID)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}
