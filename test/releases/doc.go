// Package releases checks today's code against what each release left in a table, a queue or an account.
// Each folder in testdata was written by that release's own code, and never changes.
package releases
