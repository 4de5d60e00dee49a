package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/spf13/cobra"

	"nlbsync.dev/nlbsync/shared/topology"
)

func init() { register((*App).redriveCommand) }

const statusQueueName = "status"

// stackQueue is a function's queue, or the status queue.
type stackQueue struct{ name, url string }

func (q stackQueue) deadURL() string { return topology.DeadLetterQueue(q.url) }

func (q stackQueue) advice() string {
	if q.name == statusQueueName {
		return "Only EventBridge may send to that queue, and status is repeated anyway: run `aws sqs purge-queue " +
			"--queue-url " + q.deadURL() + "`."
	}
	return "Find the cause in that function's log, then run `nlbsync redrive`."
}

func (a *App) statusQueueURL() string { return a.env.Config.QueueURLPrefix + statusQueueName }

func (a *App) stackQueues() (queues []stackQueue) {
	for _, function := range topology.Functions {
		queues = append(queues, stackQueue{string(function.Name), a.env.Config.QueueURLPrefix + string(function.Name)})
	}
	return append(queues, stackQueue{statusQueueName, a.statusQueueURL()})
}

func (a *App) queueDepth(ctx context.Context, url string) (int, error) {
	const depth = types.QueueAttributeNameApproximateNumberOfMessages
	out, err := sqs.NewFromConfig(a.account).GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
		QueueUrl: &url, AttributeNames: []types.QueueAttributeName{depth},
	})
	if err != nil {
		return 0, fmt.Errorf("reading the queue %s: %w", url, err)
	}
	return strconv.Atoi(out.Attributes[string(depth)])
}

func (a *App) redriveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "redrive",
		Short: "Move dead letters back to the functions' queues",
		Long:  "Redrive moves dead letters back to the functions' queues. You must be one of the stack's operators.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.redrive(cmd.Context()) },
	}
}

func (a *App) redrive(ctx context.Context) error {
	if _, err := a.stack(ctx); err != nil {
		return err
	}
	found := false
	for _, queue := range a.stackQueues() {
		waiting, err := a.queueDepth(ctx, queue.deadURL())
		if err != nil {
			return err
		}
		if found = found || waiting > 0; waiting == 0 {
			continue
		}
		if queue.name == statusQueueName {
			a.say("Left %s of the status queue. %s", count(waiting, "dead letter"), queue.advice())
			continue
		}
		moved, err := moveBack(ctx, sqs.NewFromConfig(a.account), queue, waiting)
		a.say("Moved %s back to the %s queue.", count(moved, "dead letter"), queue.name)
		if err != nil {
			return err
		}
	}
	if !found {
		a.say("There are no dead letters.")
	}
	return nil
}

// moveBack sends each message before it deletes it, since a repeated event is harmless. SQS's own redrive cannot move
// what EventBridge put there. The limit ends the loop if messages return to the dead-letter queue.
func moveBack(ctx context.Context, client *sqs.Client, queue stackQueue, limit int) (moved int, err error) {
	const maxBatch = 10
	dead := aws.String(queue.deadURL())
	for moved < limit {
		out, err := client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
			QueueUrl: dead, MaxNumberOfMessages: maxBatch, WaitTimeSeconds: 2,
		})
		if err != nil || len(out.Messages) == 0 {
			return moved, err
		}
		for i, message := range out.Messages {
			_, err := client.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &queue.url, MessageBody: message.Body})
			if err == nil {
				_, err = client.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: dead, ReceiptHandle: message.ReceiptHandle})
			} else if isDenied(err) {
				err = notAnOperator(err)
			}
			if err != nil {
				for _, unmoved := range out.Messages[i:] {
					// If this fails too, the message shows again when its timeout ends.
					_, _ = client.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{
						QueueUrl: dead, ReceiptHandle: unmoved.ReceiptHandle,
					})
				}
				return moved, err
			}
			moved++
		}
	}
	return moved, nil
}
