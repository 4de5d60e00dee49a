package balancer

// Fixed is a property that AWS cannot change on a live NLB.
type Fixed int

// The zero value is no property.
const (
	FixedScheme Fixed = iota + 1
	FixedSecurityGroups
	FixedName
	FixedAddressType
	FixedSourceNAT
	FixedSecondaryIPs
	FixedSubnet
	FixedIPv4Address
	FixedIPv6Address
)

// Conflict is why an NLB cannot be changed to suit the spec. The zero value is no conflict.
type Conflict struct {
	Property Fixed
	// change completes the sentence "AWS cannot change ... in place".
	change string
	// freezes means that no part of the edit is applied, because the rest alone could expose more than the user intends.
	freezes bool
}

// Exists reports whether there is a conflict.
func (c Conflict) Exists() bool { return c.Property != 0 }

func (c Conflict) String() string { return "AWS cannot change " + c.change + " in place" }
