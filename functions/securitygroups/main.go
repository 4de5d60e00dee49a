// Command securitygroups is the Lambda function of that name.
package main

import (
	"nlbsync.dev/nlbsync/functions/runner"
	"nlbsync.dev/nlbsync/functions/securitygroups/worker"
)

func main() { runner.Main(worker.Worker{}) }
