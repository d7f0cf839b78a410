launcher_sources += files(
  'requests.c',
)
