{{- if not .Values.batch.claim }}
{{- $name := include "sandlot.name" . }}
{{- if gt (int .Values.replicas) 256 }}{{ fail "replicas may be at most 256" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
data:
  # Running servers follow changes to this.
  servers: |
    {{- range until (int .Values.replicas) }}
    {{ . }} {{ $name }}-{{ . }}.{{ $name }}-peers.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}.:7421
    {{- if ge . (sub $.Values.replicas $.Values.draining) }} draining{{ end }}
    {{- end }}
{{- end }}
