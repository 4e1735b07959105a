apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: local-driver
spec:
  template:
    spec:
      containers:
        - {name: csi-provisioner, $patch: delete}
        - {name: csi-attacher, $patch: delete}
        - {name: csi-resizer, $patch: delete}
        - {name: csi-snapshotter, $patch: delete}
        - {name: csi-external-health-monitor-controller, $patch: delete}
        - {name: csi-node-driver-registrar, $patch: delete}
        - {name: livenessprobe, $patch: delete}

        # A driver for several nodes has this in its controller Pod.
        - name: controllers
          image: localhost/outrigger/outrigger:0.1.0
          args:
            - run
            - --controllers=provisioner,attacher,resizer,snapshotter,health-monitor
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --http-endpoint=:8080
            - --provisioner-enable-capacity
            - --snapshotter-feature-gates=CSIVolumeGroupSnapshot=true
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports: [{name: metrics, containerPort: 8080}]
          securityContext: &unprivileged
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          livenessProbe:
            httpGet: {path: /healthz/leader-election, port: 8080}
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}

        # And this on every node.
        - name: node
          image: localhost/outrigger/outrigger:0.1.0
          args:
            - run
            - --controllers=registrar,livenessprobe
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/local.csi.outrigger/csi.sock
            - --http-endpoint=:9808
          securityContext: *unprivileged
          livenessProbe:
            httpGet: {path: /healthz/registrar, port: 9808}
          readinessProbe:
            httpGet: {path: /readyz, port: 9808}
            periodSeconds: 2
          volumeMounts:
            - *socket
            - {name: registration, mountPath: /registration}
