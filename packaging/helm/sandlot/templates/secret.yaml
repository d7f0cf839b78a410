{{- if not (or .Values.batch.claim .Values.existingSecret) }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "sandlot.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "sandlot.name" . }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
data:
  api-key: {{ get $kept "api-key" | default (randBytes 32 | sha256sum | trunc 40 | print "e2b_" | b64enc) }}
  cluster-secret: {{ get $kept "cluster-secret" | default (randBytes 32 | sha256sum | b64enc) }}
{{- end }}
