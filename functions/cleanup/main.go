// Command cleanup is the Lambda function of that name.
package main

import (
	"nlbsync.dev/nlbsync/functions/cleanup/worker"
	"nlbsync.dev/nlbsync/functions/runner"
)

func main() { runner.Main(worker.Worker{}) }
