package policy

import "nlbsync.dev/nlbsync/shared/topology"

// Logical IDs that the stack pins, by which a template's references are resolved.
const (
	TableID               = "Table"
	SharedSecurityGroupID = "SharedSecurityGroup"
	ForwarderRoleID       = "ForwarderRole"
)

// RoleID is the logical ID of a function's role.
func RoleID(function topology.Function) string { return function.ID + "Role" }
