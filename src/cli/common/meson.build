common_sources += files(
  'backends.c',
  'beneath.c',
  'configure.c',
  'ini.c',
  'lines.c',
  'links.c',
  'options.c',
  'print.c',
)
