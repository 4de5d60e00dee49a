// Package lambdahost runs Lambda binaries under AWS's runtime interface emulator,
// and feeds them from queues as an SQS event source mapping does.
package lambdahost

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"nlbsync.dev/nlbsync/sandbox/proc"
)

// The emulator does not tell the ID of the process that it starts, so a shell notes it first.
const launcher = `echo $$ >"$0.pid"; exec "$SANDBOX_BOOTSTRAP"` + "\n"

// Function describes what an Instance runs.
type Function struct {
	// Emulator and Bootstrap are the paths of aws-lambda-rie and of the function's binary.
	Emulator, Bootstrap string
	Env                 []string
	Timeout             time.Duration
}

// HandlerError is an error that the handler returned, as opposed to a crash or a timeout.
type HandlerError struct {
	Type    string `json:"errorType"`
	Message string `json:"errorMessage"`
}

func (e *HandlerError) Error() string { return fmt.Sprintf("the handler failed: %q", e.Message) }

// Instance is one execution environment. It takes one invocation at a time,
// starts on the first, and starts afresh after a crash or a timeout.
type Instance struct {
	Function Function
	// Script is a scratch file of its own, and Log the file that takes its output.
	Script, Log string

	emulator *proc.Process
	url      string

	mu   sync.Mutex
	busy bool
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (i *Instance) start(ctx context.Context) error {
	addresses, err := proc.FreeAddresses(2)
	if err != nil {
		return err
	}
	if err := os.WriteFile(i.Script, []byte(launcher), 0o600); err != nil {
		return err
	}
	_ = os.Remove(i.Script + ".pid") // An earlier run may have left one.
	i.emulator, err = proc.Start(proc.Spec{
		Path: i.Function.Emulator, Log: i.Log,
		Args: []string{
			"--log-level=error", "--runtime-interface-emulator-address=" + addresses[0], "--runtime-api-address=" + addresses[1],
			"/bin/sh", i.Script,
		},
		Env: append([]string{
			"SANDBOX_BOOTSTRAP=" + i.Function.Bootstrap, "AWS_LAMBDA_FUNCTION_TIMEOUT=" +
				strconv.Itoa(int(i.Function.Timeout.Seconds())),
		}, i.Function.Env...),
	})
	if err != nil {
		return err
	}
	i.url = "http://" + addresses[0] + "/2015-03-31/functions/function/invocations"
	return proc.Await(ctx, func() error {
		return errors.Join(proc.Dial(addresses[0]), proc.Dial(addresses[1]))
	}, i.emulator)
}

// Stop ends the instance's processes. It must not run beside Invoke.
func (i *Instance) Stop() {
	if i.emulator == nil {
		return
	}
	// The emulator ends the function on SIGTERM; failing that, the function exits on losing it.
	i.emulator.Stop(2 * time.Second)
	i.emulator = nil
}

// Kill ends the function's process if it is in an invocation, and reports whether it was.
func (i *Instance) Kill() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	text, _ := os.ReadFile(i.Script + ".pid")
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return i.busy && err == nil && pid > 1 && syscall.Kill(pid, syscall.SIGKILL) == nil
}

func (i *Instance) setBusy(busy bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.busy = busy
}

// Invoke returns the function's reply, also beside a *HandlerError.
func (i *Instance) Invoke(ctx context.Context, event []byte) (reply []byte, err error) {
	if i.emulator == nil {
		err = i.start(ctx)
	}
	if err == nil {
		i.setBusy(true)
		reply, err = i.post(ctx, event)
		if ctx.Err() != nil {
			i.Kill()
		}
		i.setBusy(false)
	}
	if err != nil && !errors.As(err, new(*HandlerError)) {
		i.Stop()
	}
	return reply, err
}

func (i *Instance) post(ctx context.Context, event []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, i.url, bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	// The emulator reports timeouts and handlers' errors with status 200.
	var failure HandlerError
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode != http.StatusOK || !json.Valid(reply):
		return reply, fmt.Errorf("the function crashed or timed out: %.500q", reply)
	case json.Unmarshal(reply, &failure) == nil && failure.Type != "":
		return reply, &failure
	}
	return reply, nil
}
