http_sources += files(
  'background.c',
  'background_io.c',
  'background_memory.c',
  'background_start.c',
  'background_table.c',
  'follow.c',
  'output_log.c',
  'shell_commands.c',
)
