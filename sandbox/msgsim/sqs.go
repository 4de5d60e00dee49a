package msgsim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/topology"
)

const (
	maxMessageBytes      = 1 << 20
	maxDelaySeconds      = 900
	maxWaitSeconds       = 20
	maxVisibilitySeconds = 12 * 60 * 60
)

var batchIDPattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,80}$`)

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }

func inRange(parameter string, value, limit int32) error {
	if value < 0 || value > limit {
		return refusal("InvalidParameterValue", "Value %d for parameter %s is invalid. Reason: must be at most %d, and not "+
			"negative.", value, parameter, limit)
	}
	return nil
}

// queueAccess maps a batch action to its single form, as IAM does.
func (s *Sim) queueAccess(action string, queue *string) []simcall.Access {
	return []simcall.Access{
		{Action: "sqs:" + strings.TrimSuffix(action, "Batch"), Resource: s.QueueARN(aws.ToString(queue))},
	}
}

func (s *Sim) queue(url *string) (*queue, error) {
	if q := s.queues[lastSegment(aws.ToString(url))]; q != nil {
		return q, nil
	}
	return nil, &types.QueueDoesNotExist{Message: new("The specified queue does not exist.")}
}

func (s *Sim) sendMessage(in *sqs.SendMessageInput) (*sqs.SendMessageOutput, error) {
	q, err := s.queue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	body := aws.ToString(in.MessageBody)
	switch {
	case body == "":
		return nil, refusal("MissingParameter", "The request must contain the parameter MessageBody.")
	case len(body) > maxMessageBytes:
		return nil, refusal("InvalidParameterValue", "Message must be shorter than %d bytes.", maxMessageBytes)
	case len(in.MessageAttributes) > 0 || in.MessageDeduplicationId != nil:
		return nil, refusal("InvalidParameterValue", "The simulator supports neither MessageAttributes nor "+
			"MessageDeduplicationId.")
	}
	if err := inRange("DelaySeconds", in.DelaySeconds, maxDelaySeconds); err != nil {
		return nil, err
	}
	m := s.enqueue(q, body, seconds(in.DelaySeconds))
	return &sqs.SendMessageOutput{MessageId: new(m.id), MD5OfMessageBody: new(m.md5)}, nil
}

func (s *Sim) checkBatch(url *string, ids []string) error {
	_, err := s.queue(url)
	switch {
	case err != nil:
		return err
	case len(ids) == 0:
		return &types.EmptyBatchRequest{Message: new("There should be at least one entry in the request.")}
	case len(ids) > maxEntries:
		return &types.TooManyEntriesInBatchRequest{Message: new("Maximum number of entries per request are 10.")}
	}
	for i, id := range ids {
		if !batchIDPattern.MatchString(id) {
			return &types.InvalidBatchEntryId{
				Message: new("A batch entry ID has 1 to 80 letters, digits, hyphens or underscores."),
			}
		}
		if slices.Contains(ids[:i], id) {
			return &types.BatchEntryIdsNotDistinct{Message: new("Id " + id + " repeated.")}
		}
	}
	return nil
}

func batchFailure(id *string, err error) types.BatchResultErrorEntry {
	failure := types.BatchResultErrorEntry{Id: id, SenderFault: true}
	if refused, ok := errors.AsType[smithy.APIError](err); ok {
		failure.Code, failure.Message = new(refused.ErrorCode()), new(refused.ErrorMessage())
	}
	return failure
}

func (s *Sim) sendMessageBatch(in *sqs.SendMessageBatchInput) (*sqs.SendMessageBatchOutput, error) {
	var ids []string
	size := 0
	for _, entry := range in.Entries {
		ids, size = append(ids, aws.ToString(entry.Id)), size+len(aws.ToString(entry.MessageBody))
	}
	if err := s.checkBatch(in.QueueUrl, ids); err != nil {
		return nil, err
	}
	if size > maxMessageBytes {
		return nil, &types.BatchRequestTooLong{Message: new("Batch requests cannot be longer than 1048576 bytes.")}
	}
	out := &sqs.SendMessageBatchOutput{}
	for _, entry := range in.Entries {
		sent, err := s.sendMessage(&sqs.SendMessageInput{
			QueueUrl: in.QueueUrl, MessageBody: entry.MessageBody, DelaySeconds: entry.DelaySeconds,
			MessageAttributes: entry.MessageAttributes, MessageDeduplicationId: entry.MessageDeduplicationId,
		})
		if err != nil {
			out.Failed = append(out.Failed, batchFailure(entry.Id, err))
			continue
		}
		out.Successful = append(out.Successful, types.SendMessageBatchResultEntry{
			Id: entry.Id, MessageId: sent.MessageId, MD5OfMessageBody: sent.MD5OfMessageBody,
		})
	}
	return out, nil
}

func (s *Sim) receiveMessage(in *sqs.ReceiveMessageInput) (*sqs.ReceiveMessageOutput, error) {
	q, err := s.queue(in.QueueUrl)
	if err == nil {
		err = errors.Join(inRange("MaxNumberOfMessages", in.MaxNumberOfMessages, maxEntries),
			inRange("WaitTimeSeconds", in.WaitTimeSeconds, maxWaitSeconds), inRange("VisibilityTimeout", in.VisibilityTimeout,
				maxVisibilitySeconds))
	}
	if err != nil {
		return nil, err
	}
	visibility := q.visibility
	if in.VisibilityTimeout > 0 {
		visibility = seconds(in.VisibilityTimeout)
	}
	out := &sqs.ReceiveMessageOutput{}
	for _, m := range q.receive(s.options.Now(), max(1, int(in.MaxNumberOfMessages)), visibility) {
		attributes := map[string]string{
			"ApproximateReceiveCount": strconv.Itoa(m.receives), "SentTimestamp": strconv.FormatInt(m.sentAt.UnixMilli(), 10),
		}
		maps.DeleteFunc(attributes, func(name, _ string) bool {
			//nolint:staticcheck // Older clients still send it.
			return !asked(in.MessageSystemAttributeNames, name) && !asked(in.AttributeNames, name)
		})
		out.Messages = append(out.Messages, types.Message{
			MessageId: new(m.id), ReceiptHandle: new(m.receipt()), Body: new(m.body), MD5OfBody: new(
				m.md5), Attributes: attributes,
		})
	}
	return out, nil
}

func asked[Name ~string](names []Name, name string) bool {
	return slices.Contains(names, "All") || slices.Contains(names, Name(name))
}

func longPoll(
	ctx context.Context, s *Sim, in *sqs.ReceiveMessageInput, out *sqs.ReceiveMessageOutput, began time.Time,
) bool {
	if len(out.Messages) > 0 {
		return false
	}
	ctx, cancel := context.WithDeadline(ctx, began.Add(seconds(in.WaitTimeSeconds)))
	defer cancel()
	s.Await(ctx, *in.QueueUrl)
	return ctx.Err() == nil
}

// held returns no message for a receipt that a later receive has replaced.
func (s *Sim) held(url, receipt *string) (*queue, *message, error) {
	q, err := s.queue(url)
	if err != nil {
		return nil, nil, err
	}
	id, _, ok := strings.Cut(aws.ToString(receipt), "#")
	if !ok {
		return nil, nil, &types.ReceiptHandleIsInvalid{Message: new("The input receipt handle is invalid.")}
	}
	if m := q.byID[id]; m != nil && m.receipt() == *receipt {
		return q, m, nil
	}
	return q, nil, nil
}

func (s *Sim) deleteMessage(in *sqs.DeleteMessageInput) (*sqs.DeleteMessageOutput, error) {
	q, m, err := s.held(in.QueueUrl, in.ReceiptHandle)
	if m != nil {
		q.remove(m)
	}
	return &sqs.DeleteMessageOutput{}, err
}

func (s *Sim) deleteMessageBatch(in *sqs.DeleteMessageBatchInput) (*sqs.DeleteMessageBatchOutput, error) {
	var ids []string
	for _, entry := range in.Entries {
		ids = append(ids, aws.ToString(entry.Id))
	}
	if err := s.checkBatch(in.QueueUrl, ids); err != nil {
		return nil, err
	}
	out := &sqs.DeleteMessageBatchOutput{}
	for _, entry := range in.Entries {
		if _, err := s.deleteMessage(
			&sqs.DeleteMessageInput{QueueUrl: in.QueueUrl, ReceiptHandle: entry.ReceiptHandle}); err != nil {
			out.Failed = append(out.Failed, batchFailure(entry.Id, err))
		} else {
			out.Successful = append(out.Successful, types.DeleteMessageBatchResultEntry{Id: entry.Id})
		}
	}
	return out, nil
}

func (s *Sim) changeMessageVisibility(
	in *sqs.ChangeMessageVisibilityInput,
) (*sqs.ChangeMessageVisibilityOutput, error) {
	q, m, err := s.held(in.QueueUrl, in.ReceiptHandle)
	if err == nil {
		err = inRange("VisibilityTimeout", in.VisibilityTimeout, maxVisibilitySeconds)
	}
	if err != nil {
		return nil, err
	}
	now := s.options.Now()
	if m == nil || m.state(now) != InFlight {
		return nil, &types.MessageNotInflight{Message: new("The message is not in flight.")}
	}
	q.remove(m)
	m.visibleAt = now.Add(seconds(in.VisibilityTimeout))
	q.add(m)
	return &sqs.ChangeMessageVisibilityOutput{}, nil
}

func (s *Sim) getQueueURL(in *sqs.GetQueueUrlInput) (*sqs.GetQueueUrlOutput, error) {
	q, err := s.queue(in.QueueName)
	if err != nil {
		return nil, err
	}
	return &sqs.GetQueueUrlOutput{QueueUrl: new(s.QueueURL(q.name))}, nil
}

func (s *Sim) getQueueAttributes(in *sqs.GetQueueAttributesInput) (*sqs.GetQueueAttributesOutput, error) {
	q, err := s.queue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	counts, now := map[MessageState]int{}, s.options.Now()
	for _, m := range q.timeline {
		counts[m.state(now)]++
	}
	attributes := map[string]string{
		"QueueArn":                              s.QueueARN(q.name),
		"VisibilityTimeout":                     strconv.Itoa(int(q.visibility.Seconds())),
		"ApproximateNumberOfMessages":           strconv.Itoa(counts[Visible]),
		"ApproximateNumberOfMessagesNotVisible": strconv.Itoa(counts[InFlight]),
		"ApproximateNumberOfMessagesDelayed":    strconv.Itoa(counts[Delayed]),
	}
	if q.deadLetters != nil {
		attributes["RedrivePolicy"] = fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`,
			s.QueueARN(q.deadLetters.name), topology.MaxReceiveCount)
	}
	maps.DeleteFunc(attributes, func(name, _ string) bool { return !asked(in.AttributeNames, name) })
	return &sqs.GetQueueAttributesOutput{Attributes: attributes}, nil
}

func (s *Sim) listQueues(in *sqs.ListQueuesInput) (*sqs.ListQueuesOutput, error) {
	out := &sqs.ListQueuesOutput{}
	for _, name := range slices.Sorted(maps.Keys(s.queues)) {
		if strings.HasPrefix(name, aws.ToString(in.QueueNamePrefix)) {
			out.QueueUrls = append(out.QueueUrls, s.QueueURL(name))
		}
	}
	return out, nil
}

func (s *Sim) purgeQueue(in *sqs.PurgeQueueInput) (*sqs.PurgeQueueOutput, error) {
	q, err := s.queue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	q.timeline, q.byID = nil, map[string]*message{}
	return &sqs.PurgeQueueOutput{}, nil
}
