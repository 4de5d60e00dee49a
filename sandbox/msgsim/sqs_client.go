package msgsim

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"nlbsync.dev/nlbsync/sandbox/simcall"
)

// SQS stands in for the SDK's client. Its ReceiveMessage never waits.
type SQS struct{ client }

// SQS returns a client that calls as caller. The interceptor may be nil.
func (s *Sim) SQS(caller string, intercept simcall.Interceptor) *SQS {
	return &SQS{client{sim: s, caller: caller, intercept: intercept}}
}

var (
	sendMessage = operation[sqs.SendMessageInput, sqs.SendMessageOutput]{
		service: "sqs", action: "SendMessage", write: true, run: (*Sim).sendMessage,
		access: func(s *Sim, action string, in *sqs.SendMessageInput) []simcall.Access {
			return s.queueAccess(action, in.QueueUrl)
		},
	}
	sendMessageBatch = operation[sqs.SendMessageBatchInput, sqs.SendMessageBatchOutput]{
		service: "sqs", action: "SendMessageBatch", write: true, run: (*Sim).sendMessageBatch,
		access: func(s *Sim, action string, in *sqs.SendMessageBatchInput) []simcall.Access {
			return s.queueAccess(action, in.QueueUrl)
		},
	}
	receiveMessage = operation[sqs.ReceiveMessageInput, sqs.ReceiveMessageOutput]{
		service: "sqs", action: "ReceiveMessage", run: (*Sim).receiveMessage, await: longPoll,
		access: func(s *Sim, action string, in *sqs.ReceiveMessageInput) []simcall.Access {
			return s.queueAccess(action, in.QueueUrl)
		},
	}
	deleteMessage = operation[sqs.DeleteMessageInput, sqs.DeleteMessageOutput]{
		service: "sqs", action: "DeleteMessage", write: true, run: (*Sim).deleteMessage,
		access: func(s *Sim, action string, in *sqs.DeleteMessageInput) []simcall.Access {
			return s.queueAccess(action, in.QueueUrl)
		},
	}
	deleteMessageBatch = operation[sqs.DeleteMessageBatchInput, sqs.DeleteMessageBatchOutput]{
		service: "sqs", action: "DeleteMessageBatch", write: true, run: (*Sim).deleteMessageBatch,
		access: func(s *Sim, action string, in *sqs.DeleteMessageBatchInput) []simcall.Access {
			return s.queueAccess(action, in.QueueUrl)
		},
	}
	changeMessageVisibility = operation[sqs.ChangeMessageVisibilityInput, sqs.ChangeMessageVisibilityOutput]{
		service: "sqs", action: "ChangeMessageVisibility", write: true, run: (*Sim).changeMessageVisibility,
		access: func(s *Sim, action string, in *sqs.ChangeMessageVisibilityInput) []simcall.Access {
			return s.queueAccess(action, in.QueueUrl)
		},
	}
	getQueueURL = operation[sqs.GetQueueUrlInput, sqs.GetQueueUrlOutput]{
		service: "sqs", action: "GetQueueUrl", run: (*Sim).getQueueURL,
		access: func(s *Sim, action string, in *sqs.GetQueueUrlInput) []simcall.Access {
			return s.queueAccess(action, in.QueueName)
		},
	}
	getQueueAttributes = operation[sqs.GetQueueAttributesInput, sqs.GetQueueAttributesOutput]{
		service: "sqs", action: "GetQueueAttributes", run: (*Sim).getQueueAttributes,
		access: func(s *Sim, action string, in *sqs.GetQueueAttributesInput) []simcall.Access {
			return s.queueAccess(action, in.QueueUrl)
		},
	}
	listQueues = operation[sqs.ListQueuesInput, sqs.ListQueuesOutput]{
		service: "sqs", action: "ListQueues", run: (*Sim).listQueues,
		access: func(s *Sim, action string, in *sqs.ListQueuesInput) []simcall.Access {
			return s.queueAccess(action, new("*"))
		},
	}
	purgeQueue = operation[sqs.PurgeQueueInput, sqs.PurgeQueueOutput]{
		service: "sqs", action: "PurgeQueue", write: true, run: (*Sim).purgeQueue,
		access: func(s *Sim, action string, in *sqs.PurgeQueueInput) []simcall.Access {
			return s.queueAccess(action, in.QueueUrl)
		},
	}
)

// SendMessage has the signature of the SDK's method.
func (c *SQS) SendMessage(
	ctx context.Context, in *sqs.SendMessageInput, _ ...func(*sqs.Options),
) (*sqs.SendMessageOutput, error) {
	return sendMessage.call(ctx, c.client, in)
}

// SendMessageBatch has the signature of the SDK's method.
func (c *SQS) SendMessageBatch(
	ctx context.Context, in *sqs.SendMessageBatchInput, _ ...func(*sqs.Options),
) (*sqs.SendMessageBatchOutput, error) {
	return sendMessageBatch.call(ctx, c.client, in)
}

// ReceiveMessage has the signature of the SDK's method.
func (c *SQS) ReceiveMessage(
	ctx context.Context, in *sqs.ReceiveMessageInput, _ ...func(*sqs.Options),
) (*sqs.ReceiveMessageOutput, error) {
	return receiveMessage.call(ctx, c.client, in)
}

// DeleteMessage has the signature of the SDK's method.
func (c *SQS) DeleteMessage(
	ctx context.Context, in *sqs.DeleteMessageInput, _ ...func(*sqs.Options),
) (*sqs.DeleteMessageOutput, error) {
	return deleteMessage.call(ctx, c.client, in)
}

// DeleteMessageBatch has the signature of the SDK's method.
func (c *SQS) DeleteMessageBatch(
	ctx context.Context, in *sqs.DeleteMessageBatchInput, _ ...func(*sqs.Options),
) (*sqs.DeleteMessageBatchOutput, error) {
	return deleteMessageBatch.call(ctx, c.client, in)
}

// ChangeMessageVisibility has the signature of the SDK's method.
func (c *SQS) ChangeMessageVisibility(
	ctx context.Context, in *sqs.ChangeMessageVisibilityInput, _ ...func(*sqs.Options),
) (*sqs.ChangeMessageVisibilityOutput, error) {
	return changeMessageVisibility.call(ctx, c.client, in)
}

// GetQueueUrl has the signature of the SDK's method.
func (c *SQS) GetQueueUrl(
	ctx context.Context, in *sqs.GetQueueUrlInput, _ ...func(*sqs.Options),
) (*sqs.GetQueueUrlOutput, error) {
	return getQueueURL.call(ctx, c.client, in)
}

// GetQueueAttributes has the signature of the SDK's method.
func (c *SQS) GetQueueAttributes(
	ctx context.Context, in *sqs.GetQueueAttributesInput, _ ...func(*sqs.Options),
) (*sqs.GetQueueAttributesOutput, error) {
	return getQueueAttributes.call(ctx, c.client, in)
}

// ListQueues has the signature of the SDK's method.
func (c *SQS) ListQueues(
	ctx context.Context, in *sqs.ListQueuesInput, _ ...func(*sqs.Options),
) (*sqs.ListQueuesOutput, error) {
	return listQueues.call(ctx, c.client, in)
}

// PurgeQueue has the signature of the SDK's method.
func (c *SQS) PurgeQueue(
	ctx context.Context, in *sqs.PurgeQueueInput, _ ...func(*sqs.Options),
) (*sqs.PurgeQueueOutput, error) {
	return purgeQueue.call(ctx, c.client, in)
}
