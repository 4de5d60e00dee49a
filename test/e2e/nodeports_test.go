package e2e_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

var nodePorts atomic.Int32

// freeNodePort takes from the bottom of the range, which Kubernetes allocates last.
func freeNodePort() int32 { return 30000 + nodePorts.Add(1)%128 }

// portLeak is the API server's fault: when a patch of a node port meets any other write to the
// Service, such as a status, it allocates the port twice, refuses the patch and keeps the port.
type portLeak struct{ error }

// changingNodePorts runs a test that calls setNodePort, and starts it over in a new namespace after a portLeak.
func (s *stage) changingNodePorts(t *testing.T, story func(*user)) {
	t.Helper()
	attempt := func(u *user) (leak error) {
		defer func() {
			switch cause := recover().(type) {
			case nil:
			case portLeak:
				leak = cause
			default:
				panic(cause)
			}
		}()
		story(u)
		return nil
	}
	u := s.enter(t)
	for range 3 {
		leak := attempt(u)
		if leak == nil {
			return
		}
		t.Logf("starting over: %v", leak)
		u.kubectl("delete", "service", "web", "--timeout="+patience.String())
		u = newUser(t, s)
	}
	t.Fatal("the API server keeps refusing free node ports")
}

func (u *user) serveNodePort(port int32) resources {
	u.t.Helper()
	service := balanced("web", private)
	service.Spec.Ports = []corev1.ServicePort{tcp(80)}
	service.Spec.Ports[0].NodePort = port
	u.apply(service)
	return u.awaitNodePort(port)
}

func (u *user) setNodePort(port int32) {
	u.t.Helper()
	patch := fmt.Sprintf(`[{"op": "replace", "path": "/spec/ports/0/nodePort", "value": %d}]`, port)
	_, err := u.Kube.Kubectl(ctx, "", "-n", u.namespace, "patch", "service", "web", "--type=json", "-p", patch)
	if err != nil && strings.Contains(err.Error(), "provided port is already allocated") {
		panic(portLeak{err})
	}
	u.check(err)
}

// awaitNodePort also waits until one target group is left, with no target but the nodes.
func (u *user) awaitNodePort(port int32) (found resources) {
	u.t.Helper()
	targets := at(port, u.instances())
	u.eventually(func() error {
		found = u.awaitServing("web", routes{"tcp/80": targets})
		return same("registered targets", found.registered(), targets)
	})
	u.check(same("target groups", len(found.TargetGroups), 1))
	return found
}
