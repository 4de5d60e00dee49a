// Package bus publishes events to EventBridge.
package bus

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"

	"nlbsync.dev/nlbsync/events"
)

const (
	maxEntries = 10
	// Some Regions limit a request to 256 KB, by a count that includes a little per entry. A larger event goes alone.
	maxRequestBytes = 250_000
)

// API is the one EventBridge call that nlbsync makes.
type API interface {
	PutEvents(context.Context, *eventbridge.PutEventsInput,
		...func(*eventbridge.Options)) (*eventbridge.PutEventsOutput, error)
}

// Publisher sends to one bus.
type Publisher struct {
	API  API
	Name string
}

// EntryError is EventBridge's refusal of one entry in an accepted request.
type EntryError struct{ Code, Message string }

func (e *EntryError) Error() string {
	return "EventBridge refused the event: " + e.Code + ": " + e.Message
}

// Retryable reports whether sending the same entry again can succeed.
func (e *EntryError) Retryable() bool {
	return e.Code == "InternalFailure" || e.Code == "InternalException" || e.Code == "ThrottlingException"
}

// Publish sends the envelopes in as few requests as fit, and returns each one's
// error by position. Success does not prove that the bus exists.
func (p Publisher) Publish(ctx context.Context, envelopes []events.Envelope) []error {
	errs := make([]error, len(envelopes))
	for start := 0; start < len(envelopes); {
		end, size := start+1, len(envelopes[start].Detail)
		for end < len(envelopes) && end-start < maxEntries && size+len(envelopes[end].Detail) <= maxRequestBytes {
			size += len(envelopes[end].Detail)
			end++
		}
		p.put(ctx, envelopes[start:end], errs[start:end])
		start = end
	}
	return errs
}

func (p Publisher) put(ctx context.Context, envelopes []events.Envelope, errs []error) {
	entries := make([]types.PutEventsRequestEntry, len(envelopes))
	for i, envelope := range envelopes {
		entries[i] = types.PutEventsRequestEntry{
			EventBusName: aws.String(p.Name),
			Source:       aws.String(envelope.Source),
			DetailType:   aws.String(string(envelope.DetailType)),
			Detail:       aws.String(string(envelope.Detail)),
		}
	}
	out, err := p.API.PutEvents(ctx, &eventbridge.PutEventsInput{Entries: entries})
	if err == nil && len(out.Entries) != len(entries) {
		err = fmt.Errorf("%d results for %d entries", len(out.Entries), len(entries))
	}
	for i := range errs {
		if err != nil {
			errs[i] = fmt.Errorf("publishing to bus %s: %w", p.Name, err)
		} else if result := out.Entries[i]; result.ErrorCode != nil {
			errs[i] = &EntryError{Code: *result.ErrorCode, Message: aws.ToString(result.ErrorMessage)}
		}
	}
}
