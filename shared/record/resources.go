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

// Resources is the loadbalancer worker's part: what exists, and what the other workers should put in it.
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
	// Caveats are the warnings that came with Applied.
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
	// ServedPorts had healthy targets while a switch away from them waited. If they have none now, that may be a gap
	// between pods.
	ServedPorts []int32 `json:"servedPorts,omitempty"`
	// RetiredAt is when the Service stopped showing this NLB's hostname.
	RetiredAt time.Time `json:"retiredAt,omitzero"`
}

// ManagesRules reports whether nlbsync admits the NLB on nodes and pods, or may turn out to.
func (b *Balancer) ManagesRules() bool { return b.NodeAccess == nil || len(b.NodeAccess.Balancer) > 0 }

// NodeAccess lists the peers that nodes and pods must admit for an NLB. Both
// lists are empty when the user manages those rules.
type NodeAccess struct {
	// Balancer is the NLB itself: the shared group, or its subnets if it has no groups.
	Balancer []string `json:"balancer,omitempty"`
	// Clients is where traffic seems to come from when client addresses are preserved.
	Clients []string `json:"clients,omitempty"`
}

// Group is one target group.
type Group struct {
	Named
	Balancer string        `json:"balancer"`
	Identity spec.Identity `json:"identity"`
	// Wanted is false once the spec has moved on from the group.
	Wanted bool `json:"wanted,omitempty"`
	// Twin marks a temporary copy of a serving group, on which a changed health check is tried.
	Twin bool `json:"twin,omitempty"`
	// Carrying is whether a listener sends it traffic other than a trial's, or did until RetiredAt.
	Carrying  bool      `json:"carrying,omitempty"`
	RetiredAt time.Time `json:"retiredAt,omitzero"`
	// Trickled means that a trial has sent it a trickle of traffic, so it may have connections to drain.
	Trickled bool `json:"trickled,omitempty"`
	// FailedAt is when a trickle of traffic last showed its targets to be unhealthy.
	FailedAt time.Time `json:"failedAt,omitzero"`
	// TrafficPortTried and TakingOver are the stages that a group has passed on its way to getting
	// traffic: a check on its traffic port, and then its own check.
	TrafficPortTried bool `json:"trafficPortTried,omitempty"`
	TakingOver       bool `json:"takingOver,omitempty"`
	// FormerCheck is the health check to go back to, while one that could not be tried beforehand has no verdict.
	FormerCheck *HealthCheck `json:"formerCheck,omitempty"`
	// CheckFailedFor is the hash of the input whose health check was taken back.
	CheckFailedFor string `json:"checkFailedFor,omitempty"`
	// Uncheckable is spec.Group's: targets that fail the check are taken to serve.
	Uncheckable bool `json:"uncheckable,omitempty"`
	// HostsOnly is spec.Group's: nodes without a pod are no targets.
	HostsOnly bool `json:"hostsOnly,omitempty"`
	// VerdictsFrom is when targets that fail a changed health check no longer show as healthy.
	VerdictsFrom time.Time `json:"verdictsFrom,omitzero"`

	// While a setting changes, these hold both the present and the wanted value.
	// Health check port 0 is the traffic port.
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

// SecurityGroup is one of an NLB's own groups.
type SecurityGroup struct {
	Named
	Balancer string `json:"balancer"`
	// Part counts an NLB's groups from 0. The further ones take the rules that the first has no room for.
	Part int `json:"part,omitempty"`
	// Detached means that the NLB does not carry the group, so its rules admit no one.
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

// Role is the group's role tag: what AWS's description of it does not say.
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

// Targets is the targets worker's part.
type Targets struct {
	// Groups is keyed by the group's name.
	Groups      map[string]TargetReport `json:"groups,omitempty"`
	ClearedPods []string                `json:"clearedPods,omitempty"`
	// Asked are held addresses about which the endpoints say nothing.
	Asked []string `json:"asked,omitempty"`
	// MissingZones hold targets, and the NLB lacks them.
	MissingZones []string `json:"missingZones,omitempty"`
	// GatedSince is when the pods whose gates are still shut last changed.
	GatedSince time.Time `json:"gatedSince,omitzero"`
	// Limits is keyed by the NLB's name.
	Limits map[string]Limit `json:"limits,omitempty"`
	// Health covers the groups that have traffic, and is keyed by the Subject of their ARNs.
	Health map[string]Health `json:"health,omitempty"`
	// UnhealthySince is when polling began for a port that has no healthy target.
	UnhealthySince time.Time `json:"unhealthySince,omitzero"`
	// Selector is that of the endpoints that Health was judged by.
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
	// HeldSince is when the last healthy targets began to outstay their welcome.
	HeldSince time.Time `json:"heldSince,omitzero"`
	// Refused are wanted targets that AWS has refused, kept apart so that they hold up no others.
	Refused []string `json:"refused,omitempty"`
	// Added are the targets that this cluster registered in a multi-cluster group.
	Added []string `json:"added,omitempty"`
	// Queued counts the wanted targets that wait for room under a quota.
	Queued int `json:"queued,omitempty"`
	// Reissued are the targets that were registered again with a new QUIC server ID, until AWS shows it.
	Reissued []string `json:"reissued,omitempty"`
}

// TargetReport returns the report on a group, unless it is about an earlier group of the same name.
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
