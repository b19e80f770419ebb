apiVersion: v1
kind: Pod
metadata:
  name: bare
spec:
  containers:
    - name: task
      image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
