common_sources += files(
  'backends.c',
  'beneath.c',
  'ini.c',
  'lines.c',
  'options.c',
  'print.c',
  'setup.c',
  'symlinks.c',
)
