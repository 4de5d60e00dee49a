package cloud

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"nlbsync.dev/nlbsync/shared/pace"
)

func TestAWriteThatHangsIsGivenUpWhenThePassEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		invocation, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		hang := func(ctx context.Context, _ *elb.AddTagsInput, _ ...func(*elb.Options)) (*elb.AddTagsOutput, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		var meter Meter
		start := time.Now()
		err := Send(WithMeter(EndingEarly(invocation, 20*time.Second), &meter), hang, &elb.AddTagsInput{})
		if took := time.Since(start); took != 40*time.Second || !IsUnanswered(err) || !meter.Unanswered ||
			invocation.Err() != nil {
			t.Errorf("after %s: %v, with %+v; the invocation has %v", took, err, meter, invocation.Err())
		}
	})
}

// endlessListeners always has another page, and fails the fourth call.
type endlessListeners struct{ calls int }

func (e *endlessListeners) DescribeListeners(
	context.Context, *elb.DescribeListenersInput, ...func(*elb.Options),
) (*elb.DescribeListenersOutput, error) {
	if e.calls++; e.calls == 4 {
		return nil, errors.New("refused")
	}
	return &elb.DescribeListenersOutput{NextMarker: new("more")}, nil
}

func TestEveryPageIsCountedAndKeepsTheDeadline(t *testing.T) {
	for calls, wantErr := range map[int]string{2: ErrOutOfTime.Error(), 4: "DescribeListeners: refused"} {
		var meter Meter
		client := &endlessListeners{}
		ctx := WithTimeLeft(WithMeter(t.Context(), &meter), func() time.Duration {
			return time.Duration(calls-client.calls) * time.Minute
		})
		err := EachPage(ctx, elb.NewDescribeListenersPaginator(client, nil), func(*elb.DescribeListenersOutput) {})
		if err == nil || !strings.Contains(err.Error(), wantErr) {
			t.Errorf("got %v, want %s", err, wantErr)
		}
		if client.calls != calls || meter.Reads != calls || meter.Cost[pace.Any] != calls {
			t.Errorf("made %d calls and counted %+v, want %d", client.calls, meter, calls)
		}
	}
}
