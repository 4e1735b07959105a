apiVersion: apps/v1
kind: Deployment
metadata:
  name: snapshot-controller
spec:
  replicas: 2
  # The program exits after 30 s without the CRDs, which must stop a rollout.
  minReadySeconds: 35
  selector:
    matchLabels: &labels {app.kubernetes.io/name: snapshot-controller}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: snapshot-controller
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: snapshot-controller
          image: localhost/outrigger/snapshot-controller:0.1.0
          args:
            - --leader-election
            - --feature-gates=CSIVolumeGroupSnapshot=true
            - --http-endpoint=:8080
          ports: [{name: metrics, containerPort: 8080}]
          livenessProbe:
            httpGet: {path: /healthz/leader-election, port: 8080}
          securityContext:
            runAsUser: 65532
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
