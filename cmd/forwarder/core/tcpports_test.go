package core

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestTCPPortsOfAPod(t *testing.T) {
	for podSpec, want := range map[string][]int32{
		`containers: [{ports: [{containerPort: 53, protocol: UDP}, {containerPort: 54, protocol: SCTP}]}]`: nil,

		`containers: [{ports: [{containerPort: 9153}], livenessProbe: {tcpSocket: {port: 8080}}, readinessProbe: {grpc: ` +
			`{port: 8181}}}]`: {8181, 8080, 9153},

		`containers: [{ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}], readinessProbe: {httpGet: {port: ` +
			`8181}}}]`: {53, 8181},

		`containers: [{ports: [{containerPort: 1}, {name: up, containerPort: 2}],
		readinessProbe: {httpGet: {port: up}}}]`: {2, 1},

		`containers: [{readinessProbe: {httpGet: {host: 127.0.0.1, port: 80}}, livenessProbe: {exec: {}}}]`: nil,

		`initContainers: [{ports: [{containerPort: 1}]}, {restartPolicy: Always, ports: [{containerPort: 2}]}]`: {2},

		`containers: [{ports: [{containerPort: 1}, {containerPort: 2}, {containerPort: 3}, {containerPort: 4},
		{containerPort: 65535}],
  readinessProbe: {tcpSocket: {port: 65535}}}]`: {65535, 1, 2, 3},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict([]byte(podSpec), &pod.Spec); err != nil {
			t.Fatal(err)
		}
		if got := tcpPortsOf(&pod).list(); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", podSpec, got, want)
		}
	}
}
