package core

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// tcpPorts are the first few ports of a pod that a health check could use, padded with zeros.
// Every pod in the cluster has them, and an array this small takes no allocation.
type tcpPorts [4]uint16

// tcpPortsOf orders the pod's TCP ports: those that also take UDP, then those of its probes, then the others.
func tcpPortsOf(object *corev1.Pod) (ports tcpPorts) {
	var tcp, udp, readiness, liveness []int32
	for _, container := range running(object) {
		for _, port := range container.Ports {
			switch port.Protocol {
			case corev1.ProtocolTCP, "":
				tcp = append(tcp, port.ContainerPort)
			case corev1.ProtocolUDP:
				udp = append(udp, port.ContainerPort)
			}
		}
		readiness = append(readiness, probedPort(container, container.ReadinessProbe))
		liveness = append(liveness, probedPort(container, container.LivenessProbe))
	}
	all := slices.Concat(readiness, liveness, tcp)
	twins := slices.DeleteFunc(udp, func(number int32) bool { return !slices.Contains(all, number) })
	count := 0
	for _, number := range append(twins, all...) {
		// Port 0 is skipped too, since the array's unused entries are 0.
		if count < len(ports) && !slices.Contains(ports[:], uint16(number)) {
			ports[count] = uint16(number)
			count++
		}
	}
	return ports
}

// probedPort is 0 unless the probe connects to the pod's own address.
func probedPort(container *corev1.Container, probe *corev1.Probe) int32 {
	var port intstr.IntOrString
	switch {
	case probe == nil:
	case probe.HTTPGet != nil && probe.HTTPGet.Host == "":
		port = probe.HTTPGet.Port
	case probe.TCPSocket != nil && probe.TCPSocket.Host == "":
		port = probe.TCPSocket.Port
	case probe.GRPC != nil:
		return probe.GRPC.Port
	}
	for _, declared := range container.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return declared.ContainerPort
		}
	}
	return port.IntVal
}

func (t tcpPorts) list() (numbers []int32) {
	for _, number := range t {
		if number != 0 {
			numbers = append(numbers, int32(number))
		}
	}
	return numbers
}
