http_sources += files(
  'changes.c',
  'command.c',
  'queries.c',
)
