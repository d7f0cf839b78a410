{{- if .Values.batch.claim }}
{{- $batch := .Values.batch }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "sandlot.name" . }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
spec:
  completionMode: Indexed
  completions: {{ $batch.shards }}
  parallelism: {{ $batch.parallelism | default $batch.shards }}
  backoffLimitPerIndex: {{ $batch.retries }}
  podFailurePolicy:
    rules:
      # A bad line in the input would fail again, so the shard is not retried.
      - {action: FailIndex, onExitCodes: {operator: In, values: [1]}}
  template:
    metadata:
      labels: {{- include "sandlot.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "sandlot.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "sandlot.container" . | nindent 10 }}
          workingDir: /data
          command:
            - sh
            - -ec
            - |
              mkdir -p -- "$OUTPUT"
              exec sandlot batch --shard "$JOB_COMPLETION_INDEX/$SHARDS" "$@" -- "$INPUT" >"$OUTPUT/$JOB_COMPLETION_INDEX.jsonl"
            - sh
          args: {{ toStrings $batch.args | toJson }}
          env:
            - {name: INPUT, value: {{ quote $batch.input }}}
            - {name: OUTPUT, value: {{ quote $batch.output }}}
            - {name: SHARDS, value: {{ quote $batch.shards }}}
            - {name: SANDLOT_STATE_DIR, value: /tmp/state}
            {{- include "sandlot.settings" . | trim | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ quote $batch.claim }}}}
        - {name: tmp, emptyDir: {}}
{{- end }}
