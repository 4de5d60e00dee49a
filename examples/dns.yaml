# DNS for the VPC. TCP and UDP on one port become one TCP_UDP listener.
apiVersion: v1
kind: Service
metadata:
  name: dns
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-scheme: internal
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-protocol: HTTP
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-port: "8080"
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-path: /health
spec:
  type: LoadBalancer
  loadBalancerClass: nlbsync.dev/nlb
  loadBalancerSourceRanges: [10.0.0.0/16]
  selector: {app: dns}
  # The two share a target group, so their targetPorts must come to the same number.
  ports:
    - {name: dns, port: 53, protocol: UDP, targetPort: 1053}
    - {name: dns-tcp, port: 53, protocol: TCP, targetPort: 1053}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dns
data:
  Corefile: |
    .:1053 {
      health :8080
      forward . /etc/resolv.conf
      cache 30
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dns
spec:
  replicas: 2
  selector:
    matchLabels: {app: dns}
  template:
    metadata:
      labels: {app: dns}
    spec:
      containers:
        - name: coredns
          image: coredns/coredns:1.12.0
          args: [-conf, /etc/coredns/Corefile]
          ports:
            - {name: dns, containerPort: 1053, protocol: UDP}
            - {name: dns-tcp, containerPort: 1053, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: 8080}
          volumeMounts:
            - {name: config, mountPath: /etc/coredns, readOnly: true}
      volumes:
        - name: config
          configMap: {name: dns}
