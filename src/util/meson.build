common_sources += files(
  'fields.c',
  'json_text.c',
  'log.c',
  'text.c',
  'tokens.c',
)
