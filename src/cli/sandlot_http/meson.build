sandlot_http_sources += files(
  'main.c',
)
