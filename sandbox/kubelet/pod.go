package kubelet

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A deleted pod runs on for its preStop sleep, within these bounds.
const (
	minShutdown = 300 * time.Millisecond
	maxShutdown = 5 * time.Second
)

type runningPod struct {
	key       string
	uid       types.UID
	addresses []string
	// borrowed addresses were in the pod's status already, and are not ours to free.
	borrowed bool
	stopAt   time.Time
}

func (k *Kubelet) syncPod(ctx context.Context, key string) error {
	pod := get[corev1.Pod](k.pods, key)
	k.mu.RLock()
	running := k.running[key]
	k.mu.RUnlock()
	ended := pod == nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if running != nil && (ended || pod.UID != running.uid) {
		k.release(key)
		running = nil
	}
	switch {
	case pod != nil && pod.DeletionTimestamp != nil:
		return k.shutDown(ctx, pod, running)
	case ended:
		return nil
	case pod.Spec.NodeName == "":
		return k.schedule(ctx, pod)
	}
	node := get[corev1.Node](k.nodes, pod.Spec.NodeName)
	var err error
	switch {
	case node == nil && running != nil:
		return k.remove(ctx, pod)
	case node == nil:
		return nil
	case running == nil:
		if running, err = k.launch(key, pod, node); err != nil {
			return err
		}
	}
	updated := pod.DeepCopy()
	setRunning(updated, node, running.addresses)
	if !equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		_, err = k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	}
	return err
}

func (k *Kubelet) launch(key string, pod *corev1.Pod, node *corev1.Node) (running *runningPod, err error) {
	running = &runningPod{key: key, uid: pod.UID, borrowed: len(pod.Status.PodIPs) > 0}
	for _, address := range pod.Status.PodIPs {
		running.addresses = append(running.addresses, address.IP)
	}
	if !running.borrowed {
		if running.addresses, err = k.network.Attach(Instance(node), node.Labels[corev1.LabelTopologyZone]); err != nil {
			return nil, err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.running[key] = running
	for _, address := range running.addresses {
		k.byAddress[address] = running
	}
	return running, nil
}

func (k *Kubelet) release(key string) {
	k.mu.Lock()
	running := k.running[key]
	delete(k.running, key)
	// A terminated instance frees its addresses early, so another pod may have one by now.
	held := slices.DeleteFunc(slices.Clone(running.addresses), func(address string) bool {
		return k.byAddress[address] != running
	})
	for _, address := range held {
		delete(k.byAddress, address)
	}
	k.mu.Unlock()
	if !running.borrowed {
		k.network.Detach(held)
	}
}

func (k *Kubelet) shutDown(ctx context.Context, pod *corev1.Pod, running *runningPod) error {
	if running != nil {
		if running.stopAt.IsZero() {
			running.stopAt = time.Now().Add(shutdownTime(pod))
		}
		if left := time.Until(running.stopAt); left > 0 {
			k.queue.AddAfter(task{pod: running.key}, left)
			return nil
		}
	}
	return k.remove(ctx, pod)
}

func (k *Kubelet) remove(ctx context.Context, pod *corev1.Pod) error {
	return k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID},
	})
}

var sleepPattern = regexp.MustCompile(`\bsleep (\d{1,6})`)

func shutdownTime(pod *corev1.Pod) time.Duration {
	var seconds int64
	for _, container := range pod.Spec.Containers {
		if container.Lifecycle == nil || container.Lifecycle.PreStop == nil {
			continue
		}
		if hook := container.Lifecycle.PreStop; hook.Sleep != nil {
			seconds = max(seconds, hook.Sleep.Seconds)
		} else if hook.Exec != nil {
			if match := sleepPattern.FindStringSubmatch(strings.Join(hook.Exec.Command, " ")); match != nil {
				parsed, _ := strconv.ParseInt(match[1], 10, 64)
				seconds = max(seconds, parsed)
			}
		}
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil {
		seconds = min(seconds, *grace)
	}
	return min(max(time.Duration(seconds)*time.Second, minShutdown), maxShutdown)
}

func setRunning(pod *corev1.Pod, node *corev1.Node, addresses []string) {
	status := &pod.Status
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
	}
	status.Phase, status.PodIP, status.PodIPs = corev1.PodRunning, addresses[0], nil
	for _, address := range addresses {
		status.PodIPs = append(status.PodIPs, corev1.PodIP{IP: address})
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP && status.HostIP == "" {
			status.HostIP, status.HostIPs = address.Address, []corev1.HostIP{{IP: address.Address}}
		}
	}
	containersReady := pod.Annotations[ReadyAnnotation] != "false"
	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: containersReady, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}},
		})
	}
	gateClosed := slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		})
	})
	setCondition(status, corev1.PodScheduled, true)
	setCondition(status, corev1.PodInitialized, true)
	setCondition(status, corev1.ContainersReady, containersReady)
	setCondition(status, corev1.PodReady, containersReady && !gateClosed)
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool) {
	wanted := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		wanted.Status = corev1.ConditionTrue
	}
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i < 0 {
		status.Conditions = append(status.Conditions, wanted)
	} else if status.Conditions[i].Status != wanted.Status {
		status.Conditions[i] = wanted
	}
}
