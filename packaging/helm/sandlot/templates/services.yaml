{{- if not .Values.batch.claim }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "sandlot.name" . }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "sandlot.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "sandlot.name" . }}-peers
  labels: {{- include "sandlot.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # Servers talk to each other before they are ready.
  publishNotReadyAddresses: true
  selector: {{- include "sandlot.selector" . | nindent 4 }}
  ports:
    - {name: peers, port: 7421, targetPort: peers}
{{- end }}
