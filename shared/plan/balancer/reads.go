package balancer

import "nlbsync.dev/nlbsync/shared/record"

// Read is a step that adds to the State without changing AWS.
type Read interface{ reads() }

type (
	// Lookup finds out whether a name is free, ours or taken.
	Lookup struct{ record.Found }
	// Verify reads the tags of what create calls returned.
	Verify struct{}
	// Poll reads an NLB's state again.
	Poll struct{ Balancer *Balancer }
	// ReadSubnets fills in State.Subnets.
	ReadSubnets struct{}
	// ReadRoutes fills in State.PublicSubnets.
	ReadRoutes struct{}
	// ReadUserGroups fills in State.UserGroups.
	ReadUserGroups struct{ References []string }
	// ReadExternal adds to State.External.
	ReadExternal struct{ ARN string }
	// ReadHealth fills in Group.Health.
	ReadHealth struct{ Group *Group }
	// ReadZones gives the instances in Group.Health their zones.
	ReadZones struct{ Group *Group }
	// ReadSettings fills in a subject's settings of those classes.
	ReadSettings struct {
		Subject Subject
		Classes []SettingClass
	}
	// CountBalancers fills in State.OtherBalancers. It records the new name first,
	// so that Services racing for the last place under the cap see each other.
	CountBalancers struct{ Balancer *Balancer }
)

func (s ReadSettings) String() string { return "read the settings of " + s.Subject.Label }

func (Lookup) reads()         {}
func (Verify) reads()         {}
func (Poll) reads()           {}
func (ReadSubnets) reads()    {}
func (ReadRoutes) reads()     {}
func (ReadUserGroups) reads() {}
func (ReadExternal) reads()   {}
func (ReadHealth) reads()     {}
func (ReadZones) reads()      {}
func (ReadSettings) reads()   {}
func (CountBalancers) reads() {}
