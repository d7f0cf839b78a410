sandlot_sources += files(
  'main.c',
)
