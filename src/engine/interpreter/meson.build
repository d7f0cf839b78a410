common_sources += files(
  'backlog.c',
  'cell.c',
  'cell_encoding.c',
  'cell_follow.c',
  'cell_interpreter.c',
  'driver.c',
  'timeout_watch.c',
)
