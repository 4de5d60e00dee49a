// Command nlbsync previews changes, shows what is wrong, and carries out the runbook.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"nlbsync.dev/nlbsync/cmd/nlbsync/cli"
)

var version = "dev"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	app := &cli.App{Version: version, In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	os.Exit(app.Run(ctx, os.Args[1:]))
}
