package lambdahost

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"nlbsync.dev/nlbsync/sandbox/msgsim"
	"nlbsync.dev/nlbsync/sandbox/proc"
	"nlbsync.dev/nlbsync/shared/topology"
)

// The test binary doubles as the function.
func TestMain(m *testing.M) {
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") != "" {
		lambda.Start(obey)
	}
	m.Run()
}

func obey(event events.SQSEvent) (response events.SQSEventResponse, err error) {
	for _, record := range event.Records {
		switch record.Body {
		case "refuse":
			response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{
				ItemIdentifier: record.MessageId,
			})
		case "misreport":
			response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{
				ItemIdentifier: "unknown",
			})
		case "fail":
			err = errors.New("told to")
		case "hang":
			time.Sleep(time.Hour)
		case "environment":
			err = errors.New(strings.Join(os.Environ(), " "))
		}
	}
	return response, err
}

var emulatorPath = sync.OnceValues(exec.Command("go", "tool", "-n", "aws-lambda-rie").Output)

func newInstance(t *testing.T, timeout time.Duration) *Instance {
	emulator, emulatorErr := emulatorPath()
	self, selfErr := os.Executable()
	if err := errors.Join(emulatorErr, selfErr); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	instance := &Instance{
		Function: Function{
			Emulator: strings.TrimSpace(string(emulator)), Bootstrap: self, Timeout: timeout, Env: []string{"GIVEN=yes"},
		},
		Script: filepath.Join(dir, "launch"), Log: filepath.Join(dir, "log"),
	}
	t.Cleanup(instance.Stop)
	return instance
}

func order(t *testing.T, instance *Instance, body string) error {
	_, err := instance.Invoke(t.Context(), fmt.Appendf(nil, `{"Records":[{"body":%q}]}`, body))
	return err
}

func TestOnlyFailedMessagesReachTheDeadLetterQueue(t *testing.T) {
	for culprit, want := range map[string][]string{"refuse": {"refuse"}, "fail": {"fail", "fine"}, "misreport": {"fine",
		"misreport"}} {
		t.Run(culprit, func(t *testing.T) {
			sim, instance := msgsim.New(msgsim.Options{}), newInstance(t, time.Minute)
			url := sim.Deploy("test").QueueURLPrefix + string(topology.Tags)
			for _, body := range []string{"fine", culprit} {
				if _, err := sim.SQS("user", nil).SendMessage(t.Context(),
					&sqs.SendMessageInput{QueueUrl: &url, MessageBody: &body}); err != nil {
					t.Fatal(err)
				}
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			var poller sync.WaitGroup
			poller.Go(func() {
				Mapping{Sim: sim, QueueURL: url, BatchSize: 5, Log: slog.New(slog.DiscardHandler)}.Poll(ctx, instance)
			})
			err := proc.Await(ctx, func() error {
				if left := sim.Messages(url); len(left) > 0 {
					return fmt.Errorf("still queued: %v", left)
				}
				return nil
			})
			cancel()
			poller.Wait()
			var dead []string
			for _, message := range sim.Messages(topology.DeadLetterQueue(url)) {
				dead = append(dead, message.Body)
			}
			if slices.Sort(dead); err != nil || !slices.Equal(dead, want) {
				t.Errorf("dead letters %q, want %q; error: %v", dead, want, err)
			}
		})
	}
}

func TestAnInstanceRecoversFromAKill(t *testing.T) {
	instance := newInstance(t, time.Minute)
	if err := order(t, instance, "fine"); err != nil || instance.Kill() {
		t.Fatalf("an idle instance must work and must not be killed; error: %v", err)
	}
	go func() {
		for !instance.Kill() && t.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	if err := order(t, instance, "hang"); err == nil || errors.As(err, new(*HandlerError)) ||
		strings.Contains(err.Error(), "Task timed out") {
		t.Errorf("got %v, want a crash", err)
	}
	if err := order(t, instance, "fine"); err != nil {
		t.Error(err)
	}
}

func TestATimeoutIsAnError(t *testing.T) {
	if err := order(t, newInstance(t, time.Second), "hang"); err == nil ||
		!strings.Contains(err.Error(), "Task timed out") {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestAFunctionInheritsNoVariable(t *testing.T) {
	t.Setenv("AWS_PROFILE", "production")
	failure, ok := errors.AsType[*HandlerError](order(t, newInstance(t, time.Minute), "environment"))
	if !ok || !strings.Contains(failure.Message, "GIVEN=yes") || strings.Contains(failure.Message, "production") {
		t.Errorf("environment: %v", failure)
	}
}
