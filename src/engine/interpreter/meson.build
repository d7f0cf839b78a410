common_sources += files(
  'backlog.c',
  'cell.c',
  'cell_encoding.c',
  'cell_follow.c',
  'cell_succession.c',
  'driver.c',
  'timeout_watch.c',
)
