apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: local-driver
spec:
  replicas: 1
  selector:
    matchLabels: &labels {app: local-driver}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: local-driver
      securityContext:
        runAsUser: 65532
        runAsGroup: 65532
      containers:
        - name: local-driver
          image: localhost/outrigger/local-driver:0.1.0
          args:
            - --endpoint=/csi/csi.sock
            - --node-id=$(NODE_NAME)
            - --share-with-group=/registration
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            privileged: true
            runAsUser: 0
          # The default path would leave a file in the host's /dev.
          terminationMessagePath: /termination-log
          livenessProbe:
            httpGet: {path: /healthz, port: 9808}
            timeoutSeconds: 5
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}
            - &registration {name: registration, mountPath: /registration}
            - {name: volumes, mountPath: /var/lib/local-driver}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: devices, mountPath: /dev}

        - name: csi-provisioner
          image: localhost/outrigger/csi-provisioner:0.1.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --enable-capacity
            - --http-endpoint=:8080
          ports: [{name: metrics, containerPort: 8080}]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          securityContext: &unprivileged
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          livenessProbe:
            httpGet: {path: /healthz/leader-election, port: 8080}
          volumeMounts: [*socket]

        - name: csi-attacher
          image: localhost/outrigger/csi-attacher:0.1.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --http-endpoint=:8081
          ports: [{name: metrics-attach, containerPort: 8081}]
          securityContext: *unprivileged
          livenessProbe:
            httpGet: {path: /healthz/leader-election, port: 8081}
          volumeMounts: [*socket]

        - name: csi-resizer
          image: localhost/outrigger/csi-resizer:0.1.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --http-endpoint=:8082
          ports: [{name: metrics-resize, containerPort: 8082}]
          securityContext: *unprivileged
          livenessProbe:
            httpGet: {path: /healthz/leader-election, port: 8082}
          volumeMounts: [*socket]

        - name: csi-snapshotter
          image: localhost/outrigger/csi-snapshotter:0.1.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --feature-gates=CSIVolumeGroupSnapshot=true
            - --http-endpoint=:8083
          ports: [{name: metrics-snap, containerPort: 8083}]
          securityContext: *unprivileged
          livenessProbe:
            httpGet: {path: /healthz/leader-election, port: 8083}
          volumeMounts: [*socket]

        - name: csi-external-health-monitor-controller
          image: localhost/outrigger/csi-external-health-monitor-controller:0.1.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --http-endpoint=:8084
          ports: [{name: metrics-health, containerPort: 8084}]
          securityContext: *unprivileged
          livenessProbe:
            httpGet: {path: /healthz/leader-election, port: 8084}
          volumeMounts: [*socket]

        - name: csi-node-driver-registrar
          image: localhost/outrigger/csi-node-driver-registrar:0.1.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/local.csi.outrigger/csi.sock
            - --http-endpoint=:9809
          securityContext: *unprivileged
          livenessProbe:
            httpGet: {path: /healthz, port: 9809}
          readinessProbe:
            httpGet: {path: /readyz, port: 9809}
            periodSeconds: 2
          volumeMounts: [*socket, *registration]

        - name: livenessprobe
          image: localhost/outrigger/livenessprobe:0.1.0
          args:
            - --csi-address=/csi/csi.sock
            - --http-endpoint=:9808
          securityContext: *unprivileged
          volumeMounts: [*socket]

      volumes:
        - name: socket
          hostPath: {path: /var/lib/kubelet/plugins/local.csi.outrigger, type: DirectoryOrCreate}
        # The kubelet also watches the folders in its registry. One of our own can be opened to a non-root registrar.
        - name: registration
          hostPath: {path: /var/lib/kubelet/plugins_registry/local.csi.outrigger, type: DirectoryOrCreate}
        - name: volumes
          hostPath: {path: /var/lib/local-driver, type: DirectoryOrCreate}
        - name: kubelet
          hostPath: {path: /var/lib/kubelet, type: Directory}
        - name: devices
          hostPath: {path: /dev, type: Directory}
