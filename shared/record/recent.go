package record

import (
	"slices"
	"strings"
	"time"
)

// Recent is the writes that AWS's reads may not show yet, oldest first. A worker that
// believed such a read would take an edit that was just undone for one that was never made.
type Recent []Write

// Write is what a call changed, in the terms in which a read shows it.
type Write struct {
	Subject string `json:"subject"`
	// Values has "" for what the call removed.
	Values map[string]string `json:"values"`
	At     time.Time         `json:"at"`
}

// SubjectClaim is the securitygroups worker's note that more of the Service's node rules are in place.
const SubjectClaim = "claim"

// SubjectChecks is the loadbalancer worker's note, by target group, that health
// checks have begun, or have ended or moved so that their verdicts no longer hold.
const (
	SubjectChecks = "checks"
	ChecksBegun   = "begun"
	ChecksVoided  = "voided"
)

// VoidsVerdicts reports whether a read of the group's health may be from before a write that made it untrue.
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

// Check returns an Unseen unless shows holds for the newest value of each of the subject's keys.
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

// Compare is Check for a read that has every key that exists.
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

// Unseen means that a read is older than a write, or that someone has just undone that write. Only time tells which.
type Unseen struct{ WrittenAt time.Time }

func (Unseen) Error() string { return "AWS does not show a recent write yet" }

// Wait is the pause before reading again. It doubles, and ends when reads are no longer doubted.
func (u Unseen) Wait(now time.Time, staleFor time.Duration) time.Duration {
	age := now.Sub(u.WrittenAt)
	return max(min(max(age, time.Second), staleFor-age), time.Millisecond)
}
