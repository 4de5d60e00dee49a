package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"nlbsync.dev/nlbsync/infra/sandbox"
)

const followUpTime = 4 * time.Second

func invokeCommand() *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use:   "invoke FUNCTION EVENT.json",
		Short: "Run one event on a function, against the simulated AWS",
		Long: "Runs one EventBridge event on a function under the Lambda runtime interface emulator, and prints " +
			"the reply.\n" +
			"It uses the sandbox that is running in --dir, or else a throw-away one without Kubernetes.\n" +
			"The samples in events/ come from a made-up cluster, so their sandbox needs --forwarder=false.",
		Example: "  nlbsync-sandbox invoke loadbalancer events/service-changed.json",
		Args:    cobra.ExactArgs(2),
		RunE:    func(cmd *cobra.Command, args []string) error { return invoke(cmd, dir, args[0], args[1]) },
	}
	command.Flags().StringVar(&dir, "dir", defaultDir, "the directory of a running sandbox")
	return command
}

func invoke(cmd *cobra.Command, dir, name, eventFile string) error {
	function, err := sandbox.FindFunction(name)
	if err != nil {
		return err
	}
	event, err := os.ReadFile(eventFile)
	if err != nil {
		return err
	}
	if !json.Valid(event) {
		return fmt.Errorf("%q is not JSON: see the samples in events/", eventFile)
	}
	run := func(dir string) error {
		reply, err := sandbox.Invoke(cmd.Context(), dir, function, event, cmd.ErrOrStderr())
		if len(reply) > 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "%s\n", reply)
		}
		return err
	}
	if sandbox.Running(dir) {
		return run(dir)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "No sandbox is running in %q, so this uses a throw-away AWS.\n", dir)
	options := sandbox.DefaultOptions("")
	options.AWSOnly, options.AWSDelay, options.Sweep = true, 0, 0
	return withThrowAway(cmd, options, func(box *sandbox.Sandbox) error {
		err := run(box.Dir())
		// The event's work goes on through the queues. Some waits for more input, and never ends.
		ctx, cancel := context.WithTimeout(cmd.Context(), followUpTime)
		defer cancel()
		_ = box.WaitIdle(ctx)
		showWrites(cmd.ErrOrStderr(), box.AWS.Calls())
		return err
	})
}
