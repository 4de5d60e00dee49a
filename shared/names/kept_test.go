package names

import (
	"maps"
	"regexp"
	"testing"

	"pgregory.net/rapid"
)

func TestKeptValuesAreSpeltAsStored(t *testing.T) {
	got := KeptTags(map[string]string{"nlb-target-type": "ip", "healthcheck-path.80": "/up?a=1,2"}, nil)
	want := map[string]string{"nlbsync.dev/adopted-1": "healthcheck-path.80=@2Fup@3Fa@3D1@2C2/nlb-target-type=ip"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnyKeptValuesReplaceAnyOthersInValidTags(t *testing.T) {
	valid := regexp.MustCompile(`^[A-Za-z0-9_.:/=+@-]{0,255}$`)
	rapid.Check(t, func(t *rapid.T) {
		tags := map[string]string{}
		for range 2 {
			values := rapid.MapOf(rapid.StringN(1, 30, -1), rapid.String()).Draw(t, "values")
			maps.Copy(tags, KeptTags(values, tags))
			if got := ReadKept(tags); !maps.Equal(got, values) {
				t.Fatalf("%q came back as %q", values, got)
			}
		}
		for key, value := range tags {
			if !valid.MatchString(value) {
				t.Fatalf("%s has the value %q", key, value)
			}
		}
	})
}
