package lambdahost

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"nlbsync.dev/nlbsync/sandbox/msgsim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
)

// Mapping feeds one queue to a function, with ReportBatchItemFailures on.
type Mapping struct {
	Sim       *msgsim.Sim
	QueueURL  string
	BatchSize int
	// Caller and Intercept apply to the calls that Lambda makes with the function's role.
	Caller    string
	Intercept simcall.Interceptor
	// RetrySeconds is how soon a message that the handler refused returns. On AWS that takes
	// the whole visibility timeout, as it does here after a crash.
	RetrySeconds int32
	Log          *slog.Logger
}

// Poll invokes the instance until ctx ends, and then stops it. Several may poll one queue.
func (m Mapping) Poll(ctx context.Context, instance *Instance) {
	defer instance.Stop()
	queue := m.Sim.SQS(m.Caller, m.Intercept)
	_, err := queue.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &m.QueueURL})
	for ; ctx.Err() == nil; err = m.pollOnce(ctx, queue, instance) {
		if err != nil {
			m.Log.Warn("invocation failed", "function", m.Caller, "error", err)
		}
		m.Sim.Await(ctx, m.QueueURL)
	}
}

func (m Mapping) pollOnce(ctx context.Context, queue *msgsim.SQS, instance *Instance) error {
	batch, err := queue.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl: &m.QueueURL, MaxNumberOfMessages: int32(
			m.BatchSize), MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"},
	})
	if err != nil || len(batch.Messages) == 0 {
		return err
	}
	event, err := json.Marshal(m.event(batch.Messages))
	if err != nil {
		return err
	}
	reply, batchErr := instance.Invoke(ctx, event)
	var failed []string
	if batchErr == nil {
		failed, batchErr = failures(reply, batch.Messages)
	} else if !errors.As(batchErr, new(*HandlerError)) {
		return batchErr
	}
	problems := []error{batchErr}
	for _, message := range batch.Messages {
		if batchErr == nil && !slices.Contains(failed, *message.MessageId) {
			_, err = queue.DeleteMessage(ctx, &sqs.DeleteMessageInput{
				QueueUrl: &m.QueueURL, ReceiptHandle: message.ReceiptHandle,
			})
		} else {
			// Lambda makes no such call, so it is not the function's.
			_, err = m.Sim.SQS("sandbox", nil).ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{
				QueueUrl: &m.QueueURL, ReceiptHandle: message.ReceiptHandle, VisibilityTimeout: m.RetrySeconds,
			})
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

func (m Mapping) event(messages []types.Message) (event events.SQSEvent) {
	arn := m.Sim.QueueARN(m.QueueURL)
	for _, message := range messages {
		event.Records = append(event.Records, events.SQSMessage{
			MessageId: *message.MessageId, ReceiptHandle: *message.ReceiptHandle, Body: *message.Body,
			Md5OfBody:  *message.MD5OfBody,
			Attributes: message.Attributes, EventSource: "aws:sqs", EventSourceARN: arn, AWSRegion: strings.Split(arn, ":")[3],
		})
	}
	return event
}

// failures returns an error for a reply that, as on AWS, fails the whole batch.
func failures(reply []byte, messages []types.Message) (ids []string, err error) {
	var response events.SQSEventResponse
	if err := json.Unmarshal(reply, &response); err != nil {
		return nil, fmt.Errorf("the reply is not a batch response: %w", err)
	}
	for _, failure := range response.BatchItemFailures {
		if !slices.ContainsFunc(messages, func(m types.Message) bool { return *m.MessageId == failure.ItemIdentifier }) {
			return nil, fmt.Errorf("the reply names %.80q, which is not in the batch", failure.ItemIdentifier)
		}
		ids = append(ids, failure.ItemIdentifier)
	}
	return ids, nil
}
