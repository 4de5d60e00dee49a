package releases

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/shared/config"
)

// digests pin each release's folder. 0.1.0 is commit 3fc465a.
var digests = map[release]string{
	"0.1.0": "fa0a30f36a629d9e0c4aa1fbafb06aeab286c8475d26627952df4684d87153e5",
}

// release is the name of a folder in testdata.
type release string

func (r release) dir() string { return filepath.Join("testdata", string(r)) }

func (r release) read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(r.dir(), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (r release) digest(t *testing.T) string {
	hash := sha256.New()
	err := fs.WalkDir(os.DirFS(r.dir()), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			fmt.Fprintf(hash, "%s %q\n", path, r.read(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	for r := range digests {
		t.Run(string(r), func(t *testing.T) { test(t, r) })
	}
}

func TestNoReleaseHasBeenEdited(t *testing.T) {
	for _, dir := range glob(t, "testdata/*") {
		r := release(filepath.Base(dir))
		if got := r.digest(t); got != digests[r] {
			t.Errorf("%s has the digest %s, not %q: restore it, and change the code instead", dir, got, digests[r])
		}
	}
}

func TestReleasedEventsOpenAndAreWrittenBackWhole(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, path := range glob(t, filepath.Join(r.dir(), "events", "*.json")) {
			name := filepath.Base(path)
			if name == "schedule.json" {
				continue // EventBridge's own
			}
			sent := decode[events.Envelope](t, r.read(t, "events/"+name))
			event, err := sent.Decode()
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			again, err := event.Encode()
			if err != nil || again.Source != sent.Source || again.DetailType != sent.DetailType {
				t.Fatalf("%s is written back as %s from %s: %v", name, again.DetailType, again.Source, err)
			}
			if diff := cmp.Diff(decode[any](t, string(sent.Detail)), decode[any](t, string(again.Detail))); diff != "" {
				t.Errorf("%s (-released +written back):\n%s", name, diff)
			}
			stated := decode[struct{ Data struct{ Hash string } }](t, string(sent.Detail)).Data.Hash
			if hashed, ok := event.Payload.(interface{ ContentHash() string }); ok && hashed.ContentHash() != stated {
				t.Errorf("%s states the hash %s, which is now %s", name, stated, hashed.ContentHash())
			}
		}
	})
}

// No key may be added either: 0.1.0's functions exit on an unknown one, and get new settings before new code.
func TestReleasedSettingsAreWrittenBackTheSame(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		released := r.read(t, settingsFile)
		settings, err := config.Parse(released)
		if err != nil {
			t.Fatal(err)
		}
		again, err := json.Marshal(settings)
		if diff := cmp.Diff(decode[any](t, released), decode[any](t, string(again))); err != nil || diff != "" {
			t.Errorf("%v (-released +written back):\n%s", err, diff)
		}
	})
}
