apiVersion: apps/v1
kind: Deployment
metadata:
  name: roigate
spec:
  replicas: 1
  # The old pod must let go of the ledger's volume first.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: roigate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: roigate
    spec:
      serviceAccountName: roigate
      # Each Service named roigate or roigate-* would add ROIGATE_* variables, which is where settings are read.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: roigate
          image: roigate
          args: [run]
          workingDir: /var/lib/roigate
          # ROIGATE_TOKEN, and any of ROIGATE_STATE and ROIGATE_ALERTS__WEBHOOK.
          envFrom:
            - secretRef:
                name: roigate
          ports:
            - name: http
              containerPort: 8750
          # A new release may first upgrade the ledger.
          startupProbe:
            tcpSocket:
              port: http
            periodSeconds: 5
            failureThreshold: 360
          # Not /healthz: records and the dashboard are wanted even while ticks fail.
          readinessProbe:
            tcpSocket:
              port: http
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 60
            timeoutSeconds: 10
            failureThreshold: 15
          resources:
            requests:
              cpu: 250m
              memory: 1Gi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /var/lib/roigate
            # As one file, so that relative paths in it lead to the volume.
            - name: config
              mountPath: /var/lib/roigate/roigate.toml
              subPath: roigate.toml
            - name: jobs
              mountPath: /mnt/roigate-jobs
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: roigate
        - name: config
          configMap:
            name: roigate
        - name: jobs
          persistentVolumeClaim:
            claimName: roigate-jobs
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: roigate
spec:
  selector:
    app.kubernetes.io/name: roigate
  ports:
    - name: http
      port: 8750
      targetPort: http
