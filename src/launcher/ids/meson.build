launcher_sources += files(
  'id_range.c',
  'identity.c',
  'user_namespace.c',
)
