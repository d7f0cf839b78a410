common_sources += files(
  'catalogue.c',
  'programs.c',
)

subdir('import')
