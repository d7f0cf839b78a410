common_sources += files(
  'address.c',
  'policy.c',
  'remedy.c',
  'spawn.c',
)
