apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  selector: {matchLabels: {app: server}}
  template:
    metadata: {labels: {app: server}}
    spec:
      runtimeClassName: gvisor
      serviceAccountName: default
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          terminationMessagePath: /root/termination-log
          resources:
            limits:
              cpu: "1"
              memory: 768Mi
          env:
            - name: API_KEY
              value: never-print-me
          ports: [{containerPort: 80}]
          volumeMounts: [{name: host, mountPath: /host}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: host, hostPath: {path: /srv}}, {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}]
