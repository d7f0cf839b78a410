{{- define "sandlot.name" -}}
{{ ternary .Release.Name (print .Release.Name "-sandlot") (contains "sandlot" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "sandlot.secret" -}}
{{ .Values.existingSecret | default (include "sandlot.name" .) }}
{{- end }}

{{- define "sandlot.selector" -}}
app.kubernetes.io/name: sandlot
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sandlot.labels" -}}
{{ include "sandlot.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What the servers' pods and a batch's have in common. */}}
{{- define "sandlot.pod" -}}
automountServiceAccountToken: false
{{- /* A Service named sandlot would set SANDLOT_ variables. */}}
enableServiceLinks: false
{{- /* So that the pod's own first process reaps orphans, and Sandlot can die of a signal. */}}
shareProcessNamespace: true
{{- if not .Values.privileged }}
hostUsers: false
securityContext:
  fsGroup: 1000
  {{- /* Otherwise each start would change the modes of the sandboxes' files. */}}
  fsGroupChangePolicy: OnRootMismatch
{{- end }}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
affinity: {{ toJson .Values.affinity }}
{{- end }}

{{- define "sandlot.container" -}}
name: sandlot
image: "{{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  {{- if .Values.privileged }}
  privileged: true
  runAsUser: 0
  runAsGroup: 0
  {{- else }}
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  {{- /* The runtime's profiles forbid namespaces and mounts, and a masked /proc forbids mounting another. */}}
  seccompProfile: {type: Unconfined}
  appArmorProfile: {type: Unconfined}
  procMount: Unmasked
  {{- end }}
{{- end }}

{{/* Items for a container's env. A batch ignores the settings that only a server has. */}}
{{- define "sandlot.settings" -}}
{{- range $flag, $value := omit .Values.settings "allowed-hosts" }}
{{- if not (kindIs "invalid" $value) }}
- name: SANDLOT_{{ $flag | upper | replace "-" "_" }}
  {{- if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else if kindIs "bool" $value }}
  value: {{ ternary "on" "off" $value | quote }}
  {{- else }}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
  {{- end }}
{{- end }}
{{- end }}
{{- range .Values.env }}
- {{ toJson . }}
{{- end }}
{{- end }}
