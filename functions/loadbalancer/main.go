// Command loadbalancer is the Lambda function of that name.
package main

import (
	"nlbsync.dev/nlbsync/functions/loadbalancer/worker"
	"nlbsync.dev/nlbsync/functions/runner"
)

func main() { runner.Main(worker.Worker{}) }
