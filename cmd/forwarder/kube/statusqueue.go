package kube

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

const (
	pollSeconds = 20
	// pollers is two so that one receives while the other deletes.
	pollers       = 2
	awsTimeout    = 10 * time.Second
	firstPollWait = 250 * time.Millisecond
	lastPollWait  = 15 * time.Second
)

// SQS is the two calls that the forwarder makes on the status queue.
type SQS interface {
	ReceiveMessage(context.Context, *sqs.ReceiveMessageInput, ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error)
	DeleteMessageBatch(context.Context, *sqs.DeleteMessageBatchInput,
		...func(*sqs.Options)) (*sqs.DeleteMessageBatchOutput, error)
}

type statusQueue struct {
	api     SQS
	url     string
	receive func(body []byte) error
	log     *slog.Logger
	metrics *metrics
}

func (q statusQueue) poll(ctx context.Context) {
	var pause time.Duration
	for {
		err := q.pollOnce(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			pause = 0
			continue
		}
		pause = min(max(2*pause, firstPollWait), lastPollWait)
		q.metrics.queueErrors.Inc()
		q.log.Warn("cannot use the status queue", "url", q.url, "retryIn", pause.String(), "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (q statusQueue) pollOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pollSeconds*time.Second+awsTimeout)
	defer cancel()
	received, err := q.api.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl: &q.url, MaxNumberOfMessages: 10, WaitTimeSeconds: pollSeconds,
	})
	if err != nil {
		return err
	}
	var done []types.DeleteMessageBatchRequestEntry
	for i, message := range received.Messages {
		if err := q.receive([]byte(aws.ToString(message.Body))); err != nil {
			q.metrics.messages.WithLabelValues("malformed").Inc()
			q.log.Warn("leaving a malformed message for the dead-letter queue", "messageID", aws.ToString(message.MessageId),
				"error", err)
			continue
		}
		q.metrics.messages.WithLabelValues("ok").Inc()
		done = append(done, types.DeleteMessageBatchRequestEntry{
			Id: aws.String(strconv.Itoa(i)), ReceiptHandle: message.ReceiptHandle,
		})
	}
	if len(done) == 0 {
		return nil
	}
	deleted, err := q.api.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{QueueUrl: &q.url, Entries: done})
	if err == nil && len(deleted.Failed) > 0 {
		err = fmt.Errorf("%d messages were not deleted and will come again: %s", len(deleted.Failed),
			aws.ToString(deleted.Failed[0].Code))
	}
	return err
}
