package cli

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"nlbsync.dev/nlbsync/shared/topology"
)

func (e *examination) checkConcurrency(ctx context.Context) error {
	account, err := lambda.NewFromConfig(e.app.account).GetAccountSettings(ctx, &lambda.GetAccountSettingsInput{})
	if err != nil {
		return err
	}
	needed, unreserved := 0, 0
	for _, function := range topology.Functions {
		needed += function.Concurrency
	}
	if account.AccountLimit != nil {
		unreserved = int(aws.ToInt32(account.AccountLimit.UnreservedConcurrentExecutions))
	}
	if unreserved < needed {
		e.report(doubtful, "The functions may run %d at once, and the account has %d unreserved executions, so a "+
			"burst delays pod changes. Raise Lambda's Concurrent executions in Service Quotas.", needed, unreserved)
	} else {
		e.report(healthy, "The functions may run %d at once, of %d unreserved executions.", needed, unreserved)
	}
	return nil
}
