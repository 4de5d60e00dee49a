//go:build moto

package moto

import (
	"errors"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/aws/bus"
	"nlbsync.dev/nlbsync/shared/topology"
)

var (
	header = events.Header{Cluster: cluster, ClusterUID: "cluster-uid", Version: events.Version{Term: 1, Counter: 1}}
	web    = events.Ref{Key: "shop/web", UID: "service-uid"}
)

// drain decodes and deletes what a queue holds. moto delivers before PutEvents returns.
func (d deployment) drain(t *testing.T, queue string) map[events.Type][]events.Event {
	client, url, received := sqs.NewFromConfig(d.aws), d.queueURL(t, queue), map[events.Type][]events.Event{}
	for {
		messages := must(
			client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: url, MaxNumberOfMessages: 10})).Messages
		if len(messages) == 0 {
			return received
		}
		for _, message := range messages {
			event := must(events.Unmarshal([]byte(*message.Body)))
			received[event.Payload.Type()] = append(received[event.Payload.Type()], event)
			must(client.DeleteMessage(t.Context(), &sqs.DeleteMessageInput{QueueUrl: url, ReceiptHandle: message.ReceiptHandle}))
		}
	}
}

func (d deployment) checkRouting(t *testing.T) {
	routes := map[string][]events.Payload{
		"nlbsync-moto-loadbalancer": {&events.Service{Ref: web, Hash: "1"}, &events.Deletion{Ref: web, Hash: "2"}},
		"nlbsync-moto-targets":      {&events.Endpoints{Ref: web, Hash: "3"}, &events.Nodes{Hash: "4"}},
		"nlbsync-moto-cleanup":      {&events.Inventory{TakenAt: time.Unix(1e9, 0), Part: 1, Parts: 1, NodesHash: "4"}},
		"nlbsync-moto-status": {&events.Status{Ref: web, InputHash: "1", Reason: "Reconciled"},
			&events.InventoryChecked{ResendNodes: true}},
	}
	// With another cluster's copy of each event, which no rule may match, they fill more than one request.
	stranger := header
	stranger.Cluster = "other"
	var envelopes []events.Envelope
	for _, payloads := range routes {
		for _, payload := range payloads {
			envelopes = append(envelopes,
				must(events.Event{Header: header, Payload: payload}.Encode()),
				must(events.Event{Header: stranger, Payload: payload}.Encode()))
		}
	}
	publisher := bus.Publisher{API: eventbridge.NewFromConfig(d.aws), Name: d.config.Bus}
	if err := errors.Join(publisher.Publish(t.Context(), envelopes)...); err != nil {
		t.Fatal(err)
	}
	for _, queue := range queueNames() {
		want := map[events.Type][]events.Event{}
		for _, payload := range routes[queue] {
			want[payload.Type()] = []events.Event{{Header: header, Payload: payload}}
		}
		same(t, queue, d.drain(t, queue), want)
	}
}

func (d deployment) checkDelayedWake(t *testing.T) {
	wake := events.Event{Header: events.Header{Cluster: cluster}, Payload: &events.Wake{Key: web.Key}}
	for _, delay := range []int32{0, 900} {
		// The URL only names the queue: the request goes to the client's endpoint.
		must(sqs.NewFromConfig(d.aws).SendMessage(t.Context(), &sqs.SendMessageInput{
			QueueUrl: aws.String(d.config.QueueURLPrefix + string(topology.Tags)), MessageBody: aws.String(
				string(must(wake.Marshal()))), DelaySeconds: delay,
		}))
	}
	queue := topology.Queue(cluster, topology.Tags)
	same(t, "due wakes", d.drain(t, queue)[events.TypeWake], []events.Event{wake})
	same(t, "delayed wakes", d.queueAttribute(t, queue, sqstypes.QueueAttributeNameApproximateNumberOfMessagesDelayed),
		"1")
}
