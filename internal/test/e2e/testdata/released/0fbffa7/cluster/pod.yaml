# The class task, policy test-r1.
# The RuntimeClass gvisor must lead to gVisor, with --oci-seccomp.
# Your launcher must bound wall time (120s), output, file size and artifacts, and keep a record.
# The kubelet must have podPidsLimit: 1024, and the network plugin must enforce NetworkPolicy.
# The limits leave no room for an overhead of the RuntimeClass, unless that was given with --context.
apiVersion: v1
kind: Pod
metadata:
  name: "task"
  namespace: "space-1"
  labels:
    sandvet-class: "task"
spec:
  runtimeClassName: "gvisor"
  restartPolicy: Never
  activeDeadlineSeconds: 120
  terminationGracePeriodSeconds: 1 # a longer one comes on top of the deadline
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsUser: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    supplementalGroupsPolicy: Strict # or the image's /etc/group could add group 0
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: task
      image: "10.83.0.1:5000/task:1@sha256:7db72a9c96d06de60b56c50bd371808df22dbf16337fb7ab7e9c2ec26cdcdc38"
      workingDir: "/workspace"
      # This is a file on the node's disk that no limit counts, so it goes where only root may enter.
      terminationMessagePath: /root/termination-log
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources:
        limits: {cpu: "0.4", memory: 768Mi}
      env:
        - {name: "MODE", value: "never-print-the-value"}
      volumeMounts:
        - {name: writable-0, mountPath: "/workspace"}
        - {name: writable-1, mountPath: "/tmp"}
  volumes:
    - name: writable-0
      emptyDir: {medium: Memory, sizeLimit: 256Mi}
    - name: writable-1
      emptyDir: {medium: Memory, sizeLimit: 64Mi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "task"
  namespace: "space-1"
spec:
  podSelector:
    matchLabels:
      sandvet-class: "task"
  policyTypes: [Ingress, Egress]
