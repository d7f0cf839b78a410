api = static_library(
  'api',
  'api.c',
  'traffic.c',
  'native/contexts.c',
  'native/door.c',
  'native/files.c',
  'native/health.c',
  'native/keys.c',
  'native/native.c',
  'native/processes.c',
  'native/run_stream.c',
  'native/runs.c',
  'native/sandboxes.c',
  'native/services.c',
  dependencies: sandbox_dep,
)

api_dep = declare_dependency(link_with: api, dependencies: sandbox_dep)
