// Command targets is the Lambda function of that name.
package main

import (
	"nlbsync.dev/nlbsync/functions/runner"
	"nlbsync.dev/nlbsync/functions/targets/worker"
)

func main() { runner.Main(worker.Worker{}) }
