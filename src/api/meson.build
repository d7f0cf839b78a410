# The file's bytes, as the items of a C array.
openapi_inc = custom_target(
  input: 'native/openapi.json',
  output: 'openapi.inc',
  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'],
  capture: true,
)

subdir('dashboard')

api = static_library(
  'api',
  'api.c',
  'download.c',
  'traffic.c',
  'dashboard/door.c',
  dashboard_files,
  'mcp/answer.c',
  'mcp/arguments.c',
  'mcp/catalogue.c',
  'mcp/describe.c',
  'mcp/http.c',
  'mcp/layouts.c',
  'mcp/progress.c',
  'mcp/protocol.c',
  'mcp/report.c',
  'mcp/resources.c',
  'mcp/session.c',
  'mcp/sessions.c',
  'mcp/stdio.c',
  'mcp/tool_files.c',
  'mcp/tool_jobs.c',
  'mcp/tool_runs.c',
  'mcp/tool_sandbox.c',
  'mcp/tool_serve.c',
  'mcp/tools.c',
  'native/contexts.c',
  'native/door.c',
  'native/files.c',
  'native/health.c',
  'native/history.c',
  'native/keys.c',
  'native/native.c',
  'native/openapi.c',
  openapi_inc,
  'native/processes.c',
  'native/run_stream.c',
  'native/runs.c',
  'native/sandboxes.c',
  'native/services.c',
  dependencies: sandbox_dep,
)

api_dep = declare_dependency(link_with: api, dependencies: sandbox_dep)
