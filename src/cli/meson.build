cli = static_library(
  'cli',
  'batch.c',
  'checks.c',
  'configure.c',
  'console.c',
  'doctor.c',
  'exec.c',
  'foreground.c',
  'hand_over.c',
  'ini.c',
  'keep.c',
  'ledger.c',
  'lines.c',
  'options.c',
  'run.c',
  'say.c',
  'shell.c',
  dependencies: engine_dep,
)

# What only sandlot-http has.
http_commands = files(
  'mcp.c',
  'server.c',
)
