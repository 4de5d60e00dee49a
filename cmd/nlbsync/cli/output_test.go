package cli

import (
	"encoding/json"
	"testing"

	"sigs.k8s.io/yaml"
)

// Kubernetes' tools read YAML 1.1, in which more words are booleans and numbers.
func TestTextStaysTextInYAML(t *testing.T) {
	for _, text := range []string{"on", "off", "yes", "N", "true", "350", "0o7", "1_000", "1:30", "~", "",
		"a: b", "plain", "no\u00a0break", "\u202e", "two\nlines", " a", "2001-01-01"} {
		encoded, _ := json.Marshal(map[string]string{text: text})
		out, err := toYAML(string(encoded))
		if err != nil {
			t.Fatal(err)
		}
		if back, err := yaml.YAMLToJSON([]byte(out)); err != nil || string(back) != string(encoded) {
			t.Errorf("%q came out as %q, which reads as %s (%v)", text, out, back, err)
		}
	}
}
