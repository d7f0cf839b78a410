common_sources += files(
  'backlog.c',
  'cell.c',
  'cell_follow.c',
  'cell_succession.c',
  'dialect.c',
  'driver.c',
  'timeout_watch.c',
)
