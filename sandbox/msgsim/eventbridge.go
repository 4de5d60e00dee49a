package msgsim

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/sandbox/simcall"
)

const (
	maxEntries      = 10
	maxRequestBytes = 1 << 20
	maxDetailType   = 128
)

type rule struct {
	source      string
	detailTypes []events.Type
	target      *queue
}

// EventBridge stands in for the SDK's client.
type EventBridge struct{ client }

// EventBridge returns a client that calls as caller. The interceptor may be nil.
func (s *Sim) EventBridge(caller string, intercept simcall.Interceptor) *EventBridge {
	return &EventBridge{client{sim: s, caller: caller, intercept: intercept}}
}

// PutEvents, like AWS, reports success for an event sent to a bus that does not exist.
func (c *EventBridge) PutEvents(
	ctx context.Context, in *eventbridge.PutEventsInput, _ ...func(*eventbridge.Options),
) (*eventbridge.PutEventsOutput, error) {
	return putEvents.call(ctx, c.client, in)
}

var putEvents = operation[eventbridge.PutEventsInput, eventbridge.PutEventsOutput]{
	service: "events", action: "PutEvents", write: true, access: busAccess, run: (*Sim).putEvents,
}

func busName(entry types.PutEventsRequestEntry) string {
	if entry.EventBusName == nil {
		return "default"
	}
	return lastSegment(*entry.EventBusName)
}

func lastSegment(path string) string { return path[strings.LastIndex(path, "/")+1:] }

func busAccess(s *Sim, action string, in *eventbridge.PutEventsInput) (access []simcall.Access) {
	for _, entry := range in.Entries {
		access = append(access, simcall.Access{
			Action: "events:" + action, Resource: s.arn("events", "event-bus/"+busName(entry)),
			Context: map[string][]string{
				"events:source": {aws.ToString(entry.Source)}, "events:detail-type": {aws.ToString(entry.DetailType)},
			},
		})
	}
	return access
}

func complete(entry types.PutEventsRequestEntry) bool {
	return aws.ToString(entry.Source) != "" && aws.ToString(entry.DetailType) != "" && aws.ToString(entry.Detail) != ""
}

func (s *Sim) checkEntries(entries []types.PutEventsRequestEntry) error {
	if len(entries) < 1 || len(entries) > maxEntries {
		return invalid("Entries must have 1 to %d members, not %d", maxEntries, len(entries))
	}
	size := 0
	for _, entry := range entries {
		if len(aws.ToString(entry.DetailType)) > maxDetailType {
			return invalid("DetailType must have at most %d characters", maxDetailType)
		}
		size += len(aws.ToString(entry.Source)) + len(aws.ToString(entry.DetailType)) + len(aws.ToString(entry.Detail))
		size += len(strings.Join(entry.Resources, ""))
	}
	if size >= s.options.MaxRequestBytes {
		return invalid("Total size of the entries in the request is over the limit.")
	}
	if !slices.ContainsFunc(entries, complete) {
		return invalid("No entry has all of Source, DetailType and Detail")
	}
	return nil
}

func (s *Sim) putEvents(in *eventbridge.PutEventsInput) (*eventbridge.PutEventsOutput, error) {
	if err := s.checkEntries(in.Entries); err != nil {
		return nil, err
	}
	out := &eventbridge.PutEventsOutput{}
	for _, entry := range in.Entries {
		result := s.putEvent(entry)
		if result.ErrorCode != nil {
			out.FailedEntryCount++
		}
		out.Entries = append(out.Entries, result)
	}
	return out, nil
}

func (s *Sim) putEvent(entry types.PutEventsRequestEntry) types.PutEventsResultEntry {
	failure := func(code, message string) types.PutEventsResultEntry {
		return types.PutEventsResultEntry{ErrorCode: &code, ErrorMessage: &message}
	}
	switch {
	case !complete(entry):
		return failure("InvalidArgument", "Source, DetailType and Detail are required.")
	case !strings.HasPrefix(strings.TrimSpace(*entry.Detail), "{") || !json.Valid([]byte(*entry.Detail)):
		return failure("MalformedDetail", "Detail is malformed.")
	case strings.HasPrefix(*entry.Source, "aws."):
		return failure("NotAuthorizedForSourceException", "Not authorized for the source.")
	}
	id := s.newID()
	for _, rule := range s.buses[busName(entry)] {
		if rule.source == *entry.Source && slices.Contains(rule.detailTypes, events.Type(*entry.DetailType)) {
			s.deliver(rule.target, s.envelope(id, *entry.Source, *entry.DetailType, *entry.Detail, entry.Resources))
		}
	}
	return types.PutEventsResultEntry{EventId: &id}
}

func (s *Sim) envelope(id, source, detailType, detail string, resources []string) []byte {
	// Strings always encode.
	head, _ := json.Marshal(struct {
		Version    string   `json:"version"`
		ID         string   `json:"id"`
		DetailType string   `json:"detail-type"`
		Source     string   `json:"source"`
		Account    string   `json:"account"`
		Time       string   `json:"time"`
		Region     string   `json:"region"`
		Resources  []string `json:"resources"`
	}{"0", id, detailType, source, s.options.Account, s.options.Now().UTC().Format(time.RFC3339), s.options.Region, append(
		[]string{}, resources...)})
	// The detail is already checked, so it is spliced in rather than scanned again.
	body := append(head[:len(head)-1], `,"detail":`...)
	return append(append(body, detail...), '}')
}

func (s *Sim) deliver(target *queue, body []byte) {
	if len(body) > maxMessageBytes {
		return
	}
	delays := []time.Duration{0}
	if s.options.Deliver != nil {
		delays = s.options.Deliver(target.name, body)
	}
	for _, delay := range delays {
		s.enqueue(target, string(body), delay)
	}
}
