apiVersion: v1
kind: Pod
metadata:
  name: bare
  labels:
    sandvet-network: none
spec:
  runtimeClassName: gvisor
  activeDeadlineSeconds: 120
  automountServiceAccountToken: false
  volumes:
    - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
  securityContext:
    runAsUser: 10001
    runAsGroup: 10001
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: task
      image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePath: /root/termination-log
      resources:
        limits:
          cpu: "1"
          memory: 768Mi
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: bare-no-network
spec:
  podSelector:
    matchLabels:
      sandvet-network: none
  policyTypes: [Ingress, Egress]
