// Package settings holds the choices that an operator makes for a stack, and
// reads them from CDK context. It imports no CDK.
package settings

import (
	"encoding/json"
	"runtime"

	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/topology"
)

// Settings are a stack's choices. Start from Default. The JSON names are the context keys.
type Settings struct {
	// Config goes to the functions. The stack fills in SharedSecurityGroup, Table, Bus and QueueURLPrefix.
	config.Config

	Architecture Architecture `json:"architecture"`
	// PrebuiltFunctions is a directory of NAME/bootstrap files, to use instead of compiling.
	PrebuiltFunctions string `json:"prebuiltFunctions"`
	// OIDCIssuer selects IRSA for the forwarder. Without it, the stack sets up EKS Pod Identity.
	OIDCIssuer string `json:"oidcIssuer"`
	// ImageRepository goes into the helm command. The default is nlbsync-forwarder in the account's ECR.
	ImageRepository string `json:"imageRepository"`
	// Operators are the ARNs of roles and users who may send to the functions' queues.
	Operators []string `json:"operators"`
	// AlarmTopic is the ARN of an SNS topic that hears of alarms and recoveries.
	AlarmTopic string `json:"alarmTopic"`
	// CloudTrail turns other people's changes into immediate repairs. It needs a trail that is logging.
	CloudTrail       bool `json:"cloudTrail"`
	LogRetentionDays int  `json:"logRetentionDays"`
	// ReserveConcurrency keeps other functions from using ours up. An account with a low quota cannot reserve any.
	ReserveConcurrency bool `json:"reserveConcurrency"`
	// OmitRecursiveLoop is for Regions where Lambda has no loop detection, and so no way to turn it off.
	OmitRecursiveLoop bool `json:"omitRecursiveLoop"`
}

// Default returns everything but the cluster and the VPC.
func Default() Settings {
	return Settings{Config: config.Default(), Architecture: ARM64, LogRetentionDays: 30}
}

// Architecture is the functions' processor, as Lambda names it.
type Architecture string

// Host is that of the machine that synthesizes.
const (
	ARM64 Architecture = "arm64"
	X86   Architecture = "x86_64"
	Host  Architecture = "host"
)

// GOARCH is Go's name for the architecture, or empty if Lambda has no such processor.
func (a Architecture) GOARCH() string {
	switch {
	case a == ARM64, a == Host && runtime.GOARCH == "arm64":
		return "arm64"
	case a == X86, a == Host && runtime.GOARCH == "amd64":
		return "amd64"
	}
	return ""
}

// Generated is what is known only once the stack is deployed.
type Generated struct {
	SharedSecurityGroup, Table string
	Region, Account, URLSuffix string
}

// FunctionConfig completes the functions' Config.
func (s Settings) FunctionConfig(g Generated) config.Config {
	c := s.Config
	c.SharedSecurityGroup, c.Table, c.Bus = g.SharedSecurityGroup, g.Table, topology.Stack(s.Cluster)
	c.QueueURLPrefix = "https://sqs." + g.Region + "." + g.URLSuffix + "/" + g.Account + "/" + topology.Queue(s.Cluster,
		"")
	return c
}

// FunctionJSON is the value of config.EnvVar and of the stack's SSM parameter.
func (s Settings) FunctionJSON(g Generated) (string, error) {
	encoded, err := json.Marshal(s.FunctionConfig(g))
	return string(encoded), err
}
