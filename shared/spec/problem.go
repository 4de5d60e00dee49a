package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nlbsync.dev/nlbsync/events"
)

// Reasons of the warnings that Parse gives.
const (
	ReasonUnknownAnnotation = "UnknownAnnotation"
	ReasonUnknownAttribute  = "UnknownAttribute"
	ReasonNoEffect          = "NoEffect"
	// ReasonAdjusted marks a value that was read as something other than what it says.
	ReasonAdjusted          = "ValueAdjusted"
	ReasonSchemeNotStated   = "SchemeNotStated"
	ReasonHairpin           = "HairpinTimeout"
	ReasonHealthCheck       = "UnreliableHealthCheck"
	ReasonRangesNotEnforced = "SourceRangesNotEnforced"
	ReasonDefaultUnlisted   = "DefaultCertificateUnlisted"
	ReasonCloudProvider     = "CloudProviderConflict"
	ReasonMoreWarnings      = "MoreWarnings"
)

const (
	// MaxSummaryBytes bounds Result.Summary.
	MaxSummaryBytes = 4096
	// maxWarnings keeps one careless Service from flooding its namespace with Events.
	maxWarnings    = 25
	maxQuotedBytes = 130
)

// String gives the field, the value, the cause and the fix, on one line.
func (p Problem) String() string {
	// An action's JSON is not quoted: it would bury the message, which names the field at fault.
	if p.Value == "" || strings.Contains(p.Field, "/actions.") {
		return fieldName(p.Field) + ": " + p.Message
	}
	return fieldName(p.Field) + " " + quote(p.Value) + ": " + p.Message
}

// Summary is one message with as many of the problems as fit, or empty if there are none.
func (r Result) Summary() string {
	const roomForCount = 40
	if len(r.Problems) == 0 {
		return ""
	}
	var summary strings.Builder
	if len(r.Problems) > 1 {
		fmt.Fprintf(&summary, "%d problems:", len(r.Problems))
	}
	for i, problem := range r.Problems {
		line := problem.String() + "."
		if len(r.Problems) > 1 {
			line = fmt.Sprintf(" (%d) %s", i+1, line)
		}
		if summary.Len()+len(line) > MaxSummaryBytes-roomForCount {
			fmt.Fprintf(&summary, " %d more did not fit.", len(r.Problems)-i)
			break
		}
		summary.WriteString(line)
	}
	return summary.String()
}

// quote makes a user's text short and safe for a terminal.
func quote(text string) string {
	size := 0
	for i, r := range text {
		if r < ' ' || r > '~' {
			size += len(strconv.QuoteRune(r)) - len("''")
		} else {
			size++
		}
		if size > maxQuotedBytes {
			return strconv.Quote(text[:i]) + "..."
		}
	}
	return strconv.Quote(text)
}

// fieldName quotes a key only if Kubernetes would not have allowed it.
func fieldName(field string) string {
	if len(field) > maxQuotedBytes || strings.ContainsFunc(field, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return quote(field)
	}
	return field
}

func notice(reason, field, format string, args ...any) events.Notice {
	return events.Notice{Reason: reason, Message: fieldName(field) + ": " + fmt.Sprintf(format, args...)}
}

// findings collects problems and warnings, each once however many ports meet it.
type findings struct {
	problems []Problem
	warnings []events.Notice
	refused  map[Problem]bool
}

func (f *findings) add(problem Problem) {
	if f.refused[problem] {
		return
	}
	if f.refused == nil {
		f.refused = map[Problem]bool{}
	}
	f.refused[problem] = true
	f.problems = append(f.problems, problem)
}

func (f *findings) refuseField(field, value, format string, args ...any) {
	f.add(Problem{Field: field, Value: value, Message: fmt.Sprintf(format, args...)})
}

func (f *findings) refuse(v *value, format string, args ...any) {
	f.refuseField(v.field, v.raw, format, args...)
}

func (f *findings) forbid(field, value, format string, args ...any) {
	f.add(Problem{Field: field, Value: value, Message: fmt.Sprintf(format, args...), Guardrail: true})
}

func (f *findings) warn(reason, field, format string, args ...any) {
	f.note(notice(reason, field, format, args...))
}

func (f *findings) full() bool { return len(f.warnings) > maxWarnings }

func (f *findings) note(warning events.Notice) {
	if f.full() || slices.Contains(f.warnings, warning) {
		return
	}
	if len(f.warnings) == maxWarnings {
		warning = events.Notice{Reason: ReasonMoreWarnings, Message: "there are more warnings; mend the others to see them"}
	}
	f.warnings = append(f.warnings, warning)
}
