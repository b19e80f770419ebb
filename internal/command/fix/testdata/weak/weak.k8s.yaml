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
                spec:
                    restartPolicy: Never
                    hostPID: true # to see the agent
                    securityContext:
                    initContainers:
                    - name: prepare
                      image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
                      securityContext: {runAsUser: 0, privileged: true}
                      resources: {}
                    containers:
                    - command:
                      - sh
                      - -c
                      - |
                        make
                        # the end
                      name: task
                      image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
                      securityContext:
                          allowPrivilegeEscalation: true
                          seccompProfile: {type: Unconfined}
                          capabilities:
                              add:
                              - SYS_ADMIN # for mounts
                      resources:
                          requests: {cpu: 2, memory: 1Gi}
                      volumeMounts:
                      - {name: tmp, mountPath: /tmp}
                    volumes:
                    - name: tmp
                      emptyDir: {}

---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Pod, metadata: {name: listed}, spec: {containers: [{name: a, image: "registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}]}}
