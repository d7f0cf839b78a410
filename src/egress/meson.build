common_sources += files(
  'address.c',
  'gateway_process.c',
  'policy.c',
  'remedy.c',
)
