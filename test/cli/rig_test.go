// Package cli_test runs bin/nlbsync against one sandbox. Run `make build` first.
package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/smithy-go"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"nlbsync.dev/nlbsync/events"
	"nlbsync.dev/nlbsync/infra/sandbox"
	"nlbsync.dev/nlbsync/sandbox/awssim"
	"nlbsync.dev/nlbsync/sandbox/simcall"
	"nlbsync.dev/nlbsync/shared/aws/store"
	"nlbsync.dev/nlbsync/shared/convert"
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/record"
)

const annotation = "service.beta.kubernetes.io/aws-load-balancer-"

var binary = filepath.Join("..", "..", "bin", "nlbsync")

// rig runs commands in an environment of its own. Without a sandbox, that names no cluster and no account.
type rig struct {
	*testing.T
	box *sandbox.Sandbox
	env []string
}

// with returns a rig with more variables, which win over the earlier ones.
func (r rig) with(variables ...string) rig {
	r.env = append(append([]string{}, r.env...), variables...)
	return r
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

type outcome struct {
	*testing.T
	stdout, all string
}

func (r rig) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.Context(), binary, args...)
	cmd.Env = append(
		[]string{"KUBECONFIG=/dev/null", "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=/dev/null",
			"AWS_SHARED_CREDENTIALS_FILE=/dev/null"}, r.env...)
	return cmd
}

func (r rig) try(stdin string, args ...string) (outcome, int) {
	r.Helper()
	var stdout, stderr bytes.Buffer
	cmd := r.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		r.Fatalf("%v: run `make build`", err)
	}
	return outcome{r.T, stdout.String(), stdout.String() + stderr.String()}, cmd.ProcessState.ExitCode()
}

// run fails the test unless the command exits with that code.
func (r rig) run(code int, stdin string, args ...string) outcome {
	r.Helper()
	out, got := r.try(stdin, args...)
	if got != code {
		r.Fatalf("nlbsync %s: exit code %d, want %d:\n%s", strings.Join(args, " "), got, code, out.all)
	}
	return out
}

func (o outcome) says(phrases ...string) outcome {
	o.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(o.all, phrase) {
			o.Fatalf("the output lacks %q:\n%s", phrase, o.all)
		}
	}
	return o
}

func (o outcome) omits(phrases ...string) outcome {
	o.Helper()
	for _, phrase := range phrases {
		if strings.Contains(o.all, phrase) {
			o.Fatalf("the output has %q:\n%s", phrase, o.all)
		}
	}
	return o
}

func (o outcome) decode(into any) {
	o.Helper()
	if err := json.Unmarshal([]byte(o.stdout), into); err != nil {
		o.Fatalf("%v:\n%s", err, o.all)
	}
}

func (r rig) eventually(what string, done func() bool) {
	r.Helper()
	err := wait.PollUntilContextTimeout(r.Context(), 100*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		r.Fatalf("waiting for %s: %v", what, err)
	}
}

// eventuallySays repeats a command until its output has the phrase.
func (r rig) eventuallySays(phrase string, args ...string) (out outcome) {
	r.Helper()
	defer func() {
		if r.Failed() {
			r.Log(out.all)
		}
	}()
	r.eventually(phrase, func() bool {
		out, _ = r.try("", args...)
		return strings.Contains(out.all, phrase)
	})
	return out
}

// service is a manifest. Each of the extras is a line of annotations or, if it starts with "spec.", of the spec.
func service(name string, extras ...string) string {
	var annotations, spec string
	for _, extra := range extras {
		if line, inSpec := strings.CutPrefix(extra, "spec."); inSpec {
			spec += "  " + line + "\n"
		} else {
			annotations += "    " + extra + "\n"
		}
	}
	return fmt.Sprintf("---\napiVersion: v1\nkind: Service\nmetadata:\n  name: %s\n  annotations:\n    %sscheme: "+
		"internal\n%s"+
		"spec:\n  type: LoadBalancer\n  loadBalancerClass: nlbsync.dev/nlb\n  ports: [{name: http, port: 80}]\n%s", name,
		annotation, annotations, spec)
}

func (r rig) kubectl(stdin string, args ...string) string {
	r.Helper()
	out, err := r.box.Kube.Kubectl(r.Context(), stdin, args...)
	r.must(err)
	return out
}

func (r rig) live(name string) *corev1.Service {
	r.Helper()
	found, err := r.box.Kube.Client.CoreV1().Services("default").Get(r.Context(), name, metav1.GetOptions{})
	r.must(err)
	return found
}

func (r rig) table() store.Table {
	return store.Table{API: r.box.Messaging.DynamoDB("test", nil), Name: r.box.Config.Table, Now: time.Now}
}

func (r rig) record(name string) *record.Record {
	r.Helper()
	item, err := r.table().Record(r.Context(), events.KeyOf("default", name))
	r.must(err)
	return item.Value
}

// apply waits until the functions have finished with the named Services' newest spec.
func (r rig) apply(manifests string, served ...string) {
	r.Helper()
	r.kubectl(manifests, "apply", "-f", "-")
	for _, name := range served {
		r.eventually(name+" to be Ready", func() bool {
			live, stored := r.live(name), r.record(name)
			event := convert.ServiceEvent(live, func(string) *corev1.Service { return nil })
			for _, work := range stored.Work {
				if work.Pending() {
					return false
				}
			}
			return stored.Status.ReadyFor == event.Hash &&
				meta.IsStatusConditionTrue(live.Status.Conditions, names.ReadyCondition)
		})
	}
}

// balancer returns a Service's NLB, which is empty if it has none.
func (r rig) balancer(name string) awssim.LoadBalancer {
	for _, b := range r.box.AWS.Snapshot().LoadBalancers {
		if b.Tags[names.TagService] == "default/"+name {
			return b
		}
	}
	return awssim.LoadBalancer{}
}

// denyUser refuses the operator those actions until the returned function is called.
func (r rig) denyUser(actions string) (allow func()) {
	r.box.SetInterceptor(func(_ context.Context, call simcall.Call, perform func() error) error {
		if call.Caller == "user" && strings.Contains(actions, call.Action) {
			return &smithy.GenericAPIError{Code: "AccessDenied", Message: "not allowed"}
		}
		return perform()
	})
	allow = func() { r.box.SetInterceptor(nil) }
	r.Cleanup(allow)
	return allow
}
