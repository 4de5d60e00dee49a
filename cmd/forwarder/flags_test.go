package main

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

func parse(args string, env map[string]string) (settings, error) {
	return parseFlags(strings.Fields(args), func(name string) string { return env[name] })
}

func TestFlagsBeatTheEnvironment(t *testing.T) {
	s, err := parse("--cluster prod", map[string]string{
		"NLBSYNC_CLUSTER": "other", "NLBSYNC_STATUS_QUEUE_URL": "https://sqs.example.com/1/q",
		"NLBSYNC_TAKE_OVER": "true", "NLBSYNC_LOG_LEVEL": "warn", "NLBSYNC_VERSION": "1.2.3",
	})
	if err != nil || s.Cluster != "prod" || s.Bus != "nlbsync-prod" || !s.TakeOver || s.logLevel != slog.LevelWarn ||
		s.InventoryInterval != time.Minute || s.listen != "127.0.0.1:8080" || s.showVersion {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	const valid = "--cluster=prod --status-queue-url=https://sqs.example.com/1/q "
	for args, want := range map[string]string{
		"":                                "--cluster",
		"--cluster=prod":                  "--status-queue-url",
		valid + "--cluster=a/b":           "--cluster",
		valid + "--lease-duration=1500ms": "--lease-duration",
		valid + "--inventory-interval=0":  "--inventory-interval",
		valid + "--log-level=loud":        "--log-level",
		valid + "--take-over false":       "--take-over=false",
	} {
		if _, err := parse(args, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a mention of %s", args, err, want)
		}
	}
	if _, err := parse(valid, map[string]string{"NLBSYNC_TAKE_OVER": "maybe"}); err == nil ||
		!strings.Contains(err.Error(), "NLBSYNC_TAKE_OVER") {
		t.Errorf("got %v", err)
	}
}
