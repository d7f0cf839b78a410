http_sources += files(
  'contexts.c',
  'door.c',
  'files.c',
  'health.c',
  'history.c',
  'images.c',
  'keys.c',
  'openapi.c',
  'processes.c',
  'rest.c',
  'routing.c',
  'run_stream.c',
  'runs.c',
  'sandboxes.c',
  'services.c',
  'snapshots.c',
  'volumes.c',
)

# The file's bytes, as the items of a C array.
http_sources += custom_target(
  input: 'openapi.json',
  output: 'openapi.inc',
  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'],
  capture: true,
)
