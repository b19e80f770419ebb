# Four spaces, and lists that are not indented.
apiVersion: batch/v1
kind: CronJob
metadata:
    name: nightly
spec:
    schedule: "0 3 * * *"
    jobTemplate:
        spec:
            template:
                metadata:
                    labels:
                        sandvet-network: none
                spec:
                    restartPolicy: Never
                    hostPID: false # to see the agent
                    securityContext:
                        runAsUser: 10001
                        runAsGroup: 10001
                        seccompProfile:
                            type: RuntimeDefault
                    runtimeClassName: gvisor
                    activeDeadlineSeconds: 120
                    automountServiceAccountToken: false
                    initContainers:
                    - name: prepare
                      image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
                      securityContext: {runAsUser: 10001, privileged: false, capabilities: {drop: [ALL]}, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
                      resources: {limits: {cpu: "1", memory: 768Mi}}
                      terminationMessagePath: /root/termination-log
                      volumeMounts:
                          - {name: tmp-prepare, mountPath: /tmp}
                    containers:
                    - command:
                      - sh
                      - -c
                      - |
                        make
                        # the end
                      terminationMessagePath: /root/termination-log
                      name: task
                      image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
                      securityContext:
                          allowPrivilegeEscalation: false
                          seccompProfile: {type: RuntimeDefault}
                          readOnlyRootFilesystem: true
                          capabilities:
                              drop: [ALL]
                              # for mounts
                      resources:
                          requests: {cpu: 2, memory: 1Gi}
                          limits:
                              cpu: "2"
                              memory: 1024Mi
                      volumeMounts:
                      - {name: tmp, mountPath: /tmp}
                    volumes:
                    - name: tmp
                      emptyDir: {medium: Memory, sizeLimit: 64Mi}
                    - {name: tmp-prepare, emptyDir: {medium: Memory, sizeLimit: 64Mi}}

---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nightly-no-network
spec:
  podSelector:
    matchLabels:
      sandvet-network: none
  policyTypes: [Ingress, Egress]
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Pod, metadata: {name: listed, labels: {sandvet-network: none}}, spec: {containers: [{name: a, image: "registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", securityContext: {capabilities: {drop: [ALL]}, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}, terminationMessagePath: /root/termination-log, resources: {limits: {cpu: "1", memory: 768Mi}}, volumeMounts: [{name: tmp, mountPath: /tmp}]}], runtimeClassName: gvisor, activeDeadlineSeconds: 120, automountServiceAccountToken: false, securityContext: {runAsUser: 10001, runAsGroup: 10001, seccompProfile: {type: RuntimeDefault}}, volumes: [{name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}]}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: listed-no-network
spec:
  podSelector:
    matchLabels:
      sandvet-network: none
  policyTypes: [Ingress, Egress]
