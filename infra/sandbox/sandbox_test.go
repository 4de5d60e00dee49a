package sandbox

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/config"
	"nlbsync.dev/nlbsync/shared/topology"
)

func TestBadOptionsNameTheirFix(t *testing.T) {
	for want, edit := range map[string]func(*Options){
		"cannot be negative":       func(o *Options) { o.AWSDelay = -time.Second },
		"or 0 for no sweeps":       func(o *Options) { o.Sweep = time.Nanosecond },
		"letters, digits":          func(o *Options) { o.Cluster = "a b" },
		"run `make build`":         func(o *Options) { o.BinDir = t.TempDir() },
		`unknown field "guardail"`: func(o *Options) { o.Settings = []byte(`{"guardail": {}}`) },
		"use --cluster":            func(o *Options) { o.Settings = []byte(`{"cluster": "other"}`) },
	} {
		options := DefaultOptions(t.TempDir())
		edit(&options)
		if _, err := Start(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEnvSurvivesAShellAndADirectoryHoldsOneSandbox(t *testing.T) {
	f := start(t, func(o *Options) {
		o.Dir, o.AWSOnly, o.Settings =
			filepath.Join(o.Dir, "it's here"), true, []byte(`{"guardrails": {"defaultTags": {"owner": "o'brien $x"}}}`)
	})
	output, err := exec.Command("/bin/sh", "-c", `. "$0" && printf %s "$NLBSYNC_CONFIG"`, f.path(envFile)).Output()
	f.must(err)
	settings, err := config.Parse(string(output))
	if err != nil || settings.Guardrails.DefaultTags["owner"] != "o'brien $x" || settings.VPC != f.Network.VPCID {
		t.Errorf("settings %+v, error %v", settings, err)
	}
	if _, err := Start(t.Context(), f.options); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second sandbox: %v", err)
	}
	_, err = readFunctionEnv(f.Dir(), topology.Functions[0])
	f.must(err)
	if f.Stop(); Running(f.Dir()) {
		t.Error("still running after Stop")
	}
}

func TestTheAWSCommandIsToldTheEndpoint(t *testing.T) {
	f, usersBin := start(t, func(o *Options) { o.AWSOnly = true }), t.TempDir()
	f.must(os.WriteFile(filepath.Join(usersBin, "aws"), []byte("#!/bin/sh\necho \"$@\"\n"), 0o700))
	// Reading env twice puts the wrapper on PATH twice.
	output, err := exec.Command("/bin/sh", "-c", `PATH=$1:$PATH; . "$0"; . "$0"; aws sqs list-queues`, f.path(envFile),
		usersBin).Output()
	if want := "--endpoint-url " + f.Endpoint + " sqs list-queues\n"; err != nil || string(output) != want {
		t.Errorf("got %q and error %v, want %q", output, err, want)
	}
}

func TestOneEndpointServesAndRecordsBothProtocols(t *testing.T) {
	f := start(t, func(o *Options) { o.AWSOnly, o.RecordAccess, o.Sweep = true, true, 0 })
	_, err := ec2.NewFromConfig(f.AWSConfig()).DescribeVpcs(t.Context(), &ec2.DescribeVpcsInput{})
	f.must(err)
	_, err = sqs.NewFromConfig(f.AWSConfig()).ListQueues(t.Context(), &sqs.ListQueuesInput{})
	f.must(err)
	response, err := http.Get(f.Endpoint + "/_sandbox/calls")
	f.must(err)
	defer response.Body.Close()
	var calls []awssim.LoggedCall
	f.must(json.NewDecoder(response.Body).Decode(&calls))
	if len(calls) != 1 || calls[0].Action != "DescribeVpcs" || calls[0].Caller != "user" {
		t.Errorf("calls: %+v", calls)
	}
	if accesses := f.Accesses()["user"]; len(accesses) != 2 || accesses[0].Action != "ec2:DescribeVpcs" ||
		accesses[1].Action != "sqs:ListQueues" {
		t.Errorf("accesses: %+v", accesses)
	}
}

func TestTheLoopClosesAgainAfterEachDisturbance(t *testing.T) {
	t.Parallel()
	f := start(t, func(o *Options) { o.Forwarders, o.Sweep = 2, time.Second })

	first, err := f.ForwarderLeader(f.deadline())
	f.must(err)
	f.must(f.KillForwarderLeader(f.deadline()))
	killed := f.KillAfter(func(call simcall.Call) bool { return call.Caller == string(topology.Cleanup) })
	second, err := f.ForwarderLeader(f.deadline())
	f.must(err)
	if first.Failure() == nil || second.PID() == first.PID() {
		t.Error("the leader survived")
	}
	<-killed
	f.eventually("the crash is logged", func() bool { return f.logged("sandbox", "crashed") })

	f.CutOffForwarder()
	f.eventually("the forwarder complains", func() bool {
		return f.logged("forwarder-1", "EOF") || f.logged("forwarder-2", "EOF")
	})
	f.RestoreForwarder()
	f.must(f.WaitInventory(f.deadline()))

	const getUID = "get namespace kube-system -o jsonpath={.metadata.uid}"
	uid := f.kubectl("", getUID)
	f.must(f.RebuildCluster(f.deadline()))
	if nodes := strings.Fields(f.kubectl("", "get nodes -o name")); f.kubectl("", getUID) == uid || len(nodes) != 3 {
		t.Errorf("the rebuilt cluster needs a new UID and three nodes; it has %q", nodes)
	}
	if dead := f.DeadLetters(); len(dead) > 0 {
		t.Errorf("dead letters: %v", dead)
	}
}

func (f fixture) logged(process, text string) bool {
	log, _ := os.ReadFile(f.path("logs", process+".log"))
	return strings.Contains(string(log), text)
}
