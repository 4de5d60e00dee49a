package record

import (
	"slices"
	"strings"
	"time"
)

// Recent is the writes that AWS's reads may not show yet, oldest first. Without it, when a user undoes an edit, a stale
// read would show the old value and the worker would skip the write that restores it.
type Recent []Write

// Write is what one AWS call changed, as the keys and values that a fresh read would show.
type Write struct {
	Subject string `json:"subject"`
	// Values has "" for what the call removed.
	Values map[string]string `json:"values"`
	At     time.Time         `json:"at"`
}

// SubjectClaim is the securitygroups worker's note that more of the Service's node rules are in place.
const SubjectClaim = "claim"

// SubjectChecks is the loadbalancer worker's note, by target group, that health checks have begun, or have ended or
// changed so that earlier results no longer apply.
const (
	SubjectChecks = "checks"
	ChecksBegun   = "begun"
	ChecksVoided  = "voided"
)

// VoidsVerdicts reports whether a recent write ended or changed the target group's health checks, so that a read of its
// targets' health may be out of date.
func (r Recent) VoidsVerdicts(arn string) bool {
	return slices.Contains(r.History(SubjectChecks)[Subject(arn)], ChecksVoided)
}

// Subject shortens an ARN to its random end, and leaves an EC2 ID as it is.
func Subject(id string) string { return id[strings.LastIndex(id, "/")+1:] }

// Since returns a copy without the writes up to that moment.
func (r Recent) Since(moment time.Time) Recent {
	if i := slices.IndexFunc(r, func(write Write) bool { return write.At.After(moment) }); i >= 0 {
		return slices.Clone(r[i:])
	}
	return nil
}

// Note adds a write.
func (r *Recent) Note(subject string, values map[string]string, at time.Time) {
	if len(values) > 0 {
		*r = append(*r, Write{subject, values, at})
	}
}

// History returns the values that each of the subject's keys was given, oldest first.
func (r Recent) History(subject string) map[string][]string {
	history := map[string][]string{}
	for _, write := range r {
		if write.Subject == subject {
			for key, value := range write.Values {
				history[key] = append(history[key], value)
			}
		}
	}
	return history
}

// Check returns an Unseen unless shows is true for the last value written to each of the subject's keys.
func (r Recent) Check(subject string, shows func(key, value string) bool) error {
	overwritten := map[string]bool{}
	for _, write := range slices.Backward(r) {
		if write.Subject != subject {
			continue
		}
		for key, value := range write.Values {
			if !overwritten[key] && !shows(key, value) {
				return Unseen{write.At}
			}
			overwritten[key] = true
		}
	}
	return nil
}

// Compare is Check against a complete read: a key that seen lacks counts as removed.
func (r Recent) Compare(subject string, seen map[string]string) error {
	return r.Check(subject, func(key, value string) bool { return seen[key] == value })
}

// Size counts the values.
func (r Recent) Size() (values int) {
	for _, write := range r {
		values += len(write.Values)
	}
	return values
}

// Unseen is the error for a read that lacks a recent write. Either the read is stale or someone has undone the write;
// the worker assumes the first until timing.staleFor has passed.
type Unseen struct{ WrittenAt time.Time }

func (Unseen) Error() string { return "AWS does not show a recent write yet" }

// Wait is the pause before reading again. It doubles with each try, and ends no later than staleFor after the write.
func (u Unseen) Wait(now time.Time, staleFor time.Duration) time.Duration {
	age := now.Sub(u.WrittenAt)
	return max(min(max(age, time.Second), staleFor-age), time.Millisecond)
}
