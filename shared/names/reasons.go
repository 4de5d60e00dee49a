package names

import "slices"

// Reasons of the Ready condition that mean progress rather than trouble.
const (
	ReasonReady        = "Reconciled"
	ReasonReconciling  = "Reconciling"
	ReasonProvisioning = "Provisioning"
	ReasonSwitching    = "Switching"
	ReasonDeleting     = "Deleting"
)

// IsProgress reports whether the reason makes Ready False without anything being wrong.
func IsProgress(reason string) bool {
	return slices.Contains([]string{ReasonReconciling, ReasonProvisioning, ReasonSwitching, ReasonDeleting}, reason)
}
