{{- if not .Values.batch.claim }}
{{- $name := include "sandlot.name" . }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := list $name $service (print $service ".svc") (print $service ".svc." .Values.clusterDomain) }}
{{- $hosts = concat $hosts .Values.allowedHosts (get .Values.settings "allowed-hosts" | toStrings) | compact }}
{{- if not (get .Values.settings "listen" | toString | hasSuffix ":7420") }}{{ fail "settings.listen must keep port 7420; service.port is the one that clients use" }}{{ end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "sandlot.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sandlot.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "sandlot.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add (get .Values.settings "shutdown-grace" | int) 30 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sandlot.selector" . | nindent 14 }}
      containers:
        - {{- include "sandlot.container" . | nindent 10 }}
          args: [server]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: SANDLOT_SERVER_NUMBER
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - name: SANDLOT_API_KEY
              valueFrom: {secretKeyRef: {name: {{ include "sandlot.secret" . }}, key: api-key}}
            - name: SANDLOT_CLUSTER_SECRET
              valueFrom: {secretKeyRef: {name: {{ include "sandlot.secret" . }}, key: cluster-secret}}
            - {name: SANDLOT_CLUSTER, value: /etc/sandlot/servers}
            - {name: SANDLOT_CLUSTER_LISTEN, value: "[$(POD_IP)]:7421"}
            - {name: SANDLOT_STATE_DIR, value: /var/lib/sandlot/state}
            - {name: SANDLOT_ALLOWED_HOSTS, value: {{ join "," $hosts | quote }}}
            {{- include "sandlot.settings" . | trim | nindent 12 }}
          ports:
            - {name: http, containerPort: 7420}
            - {name: peers, containerPort: 7421}
          startupProbe:
            httpGet: {path: "/healthz?disk=false", port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: "/healthz?disk=false", port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Slow to fail, since a restart ends every sandbox's processes.
          livenessProbe:
            httpGet: {path: "/healthz?disk=false", port: http}
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 6
          lifecycle:
            # Time for the Service to stop sending clients here.
            preStop: {sleep: {seconds: 5}}
          volumeMounts:
            - {name: state, mountPath: /var/lib/sandlot}
            - {name: servers, mountPath: /etc/sandlot, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: servers, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
        labels: {{- include "sandlot.selector" . | nindent 10 }}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: {{ toJson .Values.storage.className }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
{{- end }}
