package releases

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/test/harness"
)

var freeze = flag.String("freeze", "", "write testdata/VERSION, which must not exist yet")

// The files of a release. Its folder also has items/, which shared/aws/store's tests open, and events/.
const (
	namesFile     = "names.json"
	settingsFile  = "settings.json"
	servicesFile  = "services.json"
	resourcesFile = "resources.json"
	// writesFile has the ELBv2 and EC2 calls that built the account, and tableFile every item, one on each line.
	writesFile = "writes.jsonl"
	tableFile  = "table.jsonl"
)

type write struct {
	At              time.Time
	Service, Action string
	Input           json.RawMessage
}

// attribute is in DynamoDB's own JSON.
type attribute struct {
	S string `json:",omitempty"`
	N string `json:",omitempty"`
	B []byte `json:",omitempty"`
}

func TestFreeze(t *testing.T) {
	if *freeze == "" {
		t.Skip("give -freeze VERSION to freeze a release")
	}
	w, services := newWorld(t), fleet()
	apply(w, services)
	w.Settle()
	w.Edit(switching, func(service *corev1.Service) { service.Spec.Ports[0].TargetPort = intstr.FromInt32(9090) })
	onTrial := func() bool {
		_, groups := w.Listener(switching, 80)
		return len(groups) == 2
	}
	if !w.RunUntil(time.Minute, onTrial) {
		t.Fatal("the new group never joined the listener")
	}
	for i, service := range services {
		services[i] = w.Service(service.Name)
	}

	dir := filepath.Join("testdata", *freeze)
	w.Must(os.Mkdir(dir, 0o755))
	save := func(name string, text []byte) { w.Must(os.WriteFile(filepath.Join(dir, name), text, 0o644)) }
	save(namesFile, indented(w, namesAndTags()))
	save(settingsFile, indented(w, w.Config))
	save(servicesFile, indented(w, services))
	save(resourcesFile, indented(w, survey(w, services)))
	save(writesFile, lines(w, writes(w)))
	save(tableFile, lines(w, dump(t, w)))
	w.Must(os.CopyFS(filepath.Join(dir, "items"), os.DirFS("../../shared/aws/store/testdata/current")))
	w.Must(os.Mkdir(filepath.Join(dir, "events"), 0o755))
	for _, path := range glob(t, "../../events/*.json") {
		text, err := os.ReadFile(path)
		w.Must(err)
		save(filepath.Join("events", filepath.Base(path)), text)
	}
	t.Logf("add this to digests: %q: %q,", *freeze, release(*freeze).digest(t))
}

func writes(w *harness.World) (all []write) {
	for _, call := range w.Calls {
		if call.Write && call.Err == nil {
			input, err := json.Marshal(call.Input)
			w.Must(err)
			all = append(all, write{call.At, call.Service, call.Action, input})
		}
	}
	return all
}

func dump(t *testing.T, w *harness.World) (items []map[string]attribute) {
	pages := dynamodb.NewScanPaginator(w.Messages.DynamoDB(harness.User, nil), &dynamodb.ScanInput{
		TableName: &w.Config.Table,
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(t.Context())
		w.Must(err)
		for _, stored := range page.Items {
			item := map[string]attribute{}
			for name, value := range stored {
				switch value := value.(type) {
				case *types.AttributeValueMemberS:
					item[name] = attribute{S: value.Value}
				case *types.AttributeValueMemberN:
					item[name] = attribute{N: value.Value}
				case *types.AttributeValueMemberB:
					item[name] = attribute{B: value.Value}
				default:
					t.Fatalf("attribute cannot hold the %T of %s", value, name)
				}
			}
			items = append(items, item)
		}
	}
	return items
}

func indented(w *harness.World, value any) []byte {
	text, err := json.MarshalIndent(value, "", "  ")
	w.Must(err)
	return append(text, '\n')
}

func lines[T any](w *harness.World, values []T) []byte {
	var text strings.Builder
	for _, value := range values {
		w.Must(json.NewEncoder(&text).Encode(value))
	}
	return []byte(text.String())
}
