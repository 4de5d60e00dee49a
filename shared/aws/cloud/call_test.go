package cloud

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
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
