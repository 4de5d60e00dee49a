package e2e_test

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nlbsync.dev/nlbsync/shared/names"
)

const (
	prefix    = "service.beta.kubernetes.io/aws-load-balancer-"
	tagsKey   = prefix + "additional-resource-tags"
	ipTargets = prefix + "nlb-target-type=ip"
	public    = prefix + "scheme=internet-facing"
	private   = prefix + "scheme=internal"

	podPort = 8080
)

func tcp(port int32) corev1.ServicePort {
	return corev1.ServicePort{
		Name: fmt.Sprint("tcp-", port), Port: port, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromInt32(podPort),
	}
}

func udp(port int32) corev1.ServicePort {
	return corev1.ServicePort{
		Name: fmt.Sprint("udp-", port), Port: port, Protocol: corev1.ProtocolUDP, TargetPort: intstr.FromInt32(podPort),
	}
}

// clusterIP selects the pods of the app with its name, on TCP ports 80 and 443.
func clusterIP(name string) *corev1.Service {
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{}},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": name}, Ports: []corev1.ServicePort{tcp(80), tcp(443)},
		},
	}
}

// balanced is clusterIP with our class, and annotations given as key=value.
func balanced(name string, annotations ...string) *corev1.Service {
	service := clusterIP(name)
	service.Spec.Type, service.Spec.LoadBalancerClass = corev1.ServiceTypeLoadBalancer, new(names.Class)
	for _, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, "=")
		service.Annotations[key] = value
	}
	return service
}

// app has pods that answer on any port.
func app(name string, replicas int32) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "nginx"}}},
			}},
	}
}

// serveWeb applies a Service "web" with two pods as its targets, and waits until it serves them.
func (u *user) serveWeb(annotations ...string) (resources, []string) {
	u.t.Helper()
	u.apply(balanced("web", append(annotations, ipTargets)...), app("web", 2))
	pods := u.pods("web", 2)
	return u.awaitServing("web", webRoutes(pods)), pods
}

func webRoutes(targets []string) routes {
	return routes{"tcp/80": at(podPort, targets), "tcp/443": at(podPort, targets)}
}
