package config

import (
	"strings"
	"testing"
	"time"
)

const identity = `"cluster":"c","vpc":"v","sharedSecurityGroup":"s","table":"t","bus":"b","queueURLPrefix":"q"`

func TestParseLaysSettingsOverDefaults(t *testing.T) {
	got, err := Parse(`{` + identity + `,"timing":{"poll":"2s"},"guardrails":{"subnets":[]}}`)
	if err != nil || got.Timing.Poll.Std() != 2*time.Second || got.Timing.Hold != Default().Timing.Hold {
		t.Fatalf("got %+v, %v", got, err)
	}
	if got.Guardrails.Subnets == nil || got.Guardrails.SecurityGroups != nil {
		t.Error("an empty list must allow nothing, and an absent one anything")
	}
}

func TestParseTakesALaterReleasesSettings(t *testing.T) {
	got, err := Parse(`{` + identity + `,"later":{"a":1},"timing":{"later":"1s","poll":"2s"},` +
		`"guardrails":{"paused":true}}`)
	if err != nil || got.Timing.Poll.Std() != 2*time.Second || !got.Guardrails.Paused {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestParseNamesTheBadField(t *testing.T) {
	for text, phrase := range map[string]string{
		``:   EnvVar,
		`{}`: "cluster",
		`{` + identity + `,"guardrails":{"halted":true}}`: "halted",
		`{` + identity + `,"timing":{"hold":"soon"}}`:     `"soon"`,
		`{` + identity + `,"cleanup":{"grace":"0s"}}`:     "cleanup.grace",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s: got %v, want %s named", text, err, phrase)
		}
	}
}
