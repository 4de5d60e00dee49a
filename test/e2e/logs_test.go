package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nlbsync.dev/nlbsync/infra/sandbox"
)

// logLines returns the whole lines that all instances of a function, or of the forwarder, have written.
func logLines(t *testing.T, box *sandbox.Sandbox, component string) (lines []string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(box.Dir(), "logs", component+"-*.log"))
	check(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		pieces := strings.Split(string(text), "\n")
		lines = append(lines, pieces[:len(pieces)-1]...)
	}
	return lines
}

func (u *user) linesWith(component string, parts ...string) []string {
	return slices.DeleteFunc(logLines(u.t, u.Sandbox, component), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func (u *user) logged(component string, parts ...string) error {
	if len(u.linesWith(component, parts...)) == 0 {
		return fmt.Errorf("no line in the log of %s has %q", component, parts)
	}
	return nil
}

// changeIDs returns those of the events of one type that the forwarders have published for a Service.
func (u *user) changeIDs(eventType, service string) (ids []string) {
	for _, line := range u.linesWith("forwarder", `"published"`, `"`+eventType+`"`, `"`+u.namespace+"/"+service+`"`) {
		var entry struct{ ChangeID string }
		u.check(json.Unmarshal([]byte(line), &entry))
		ids = append(ids, entry.ChangeID)
	}
	return ids
}

func TestOneIDFollowsAChangeThroughTheLogs(t *testing.T) {
	u := busy.enter(t)
	service := balanced("web", private)
	service.Spec.Ports = service.Spec.Ports[:1]
	u.apply(service)
	u.awaitNodePort(u.service("web").Spec.Ports[0].NodePort)
	earlier := u.changeIDs("ServiceChanged", "web")

	// A new port and a new tag give all four workers something to do.
	u.apply(balanced("web", private, tagsKey+"=team=a"))
	u.awaitTags("web", map[string]string{"team": "a"})
	u.eventually(func() error {
		ids := slices.DeleteFunc(u.changeIDs("ServiceChanged", "web"), func(id string) bool {
			return slices.Contains(earlier, id)
		})
		if len(ids) == 0 || ids[0] == "" {
			return errors.New("the forwarder has logged no ID for the change")
		}
		return errors.Join(u.logged("loadbalancer", ids[0]), u.logged("targets", ids[0]), u.logged("securitygroups", ids[0]),
			u.logged("tags", ids[0]))
	})
}
