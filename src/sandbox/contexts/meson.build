http_sources += files(
  'context_table.c',
  'contexts.c',
)
