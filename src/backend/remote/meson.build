# Only sandlot-http has these. The static program links absent.c in their place.
remote = static_library(
  'remote',
  'daytona.c',
  'e2b.c',
  'link.c',
  'pair.c',
  'remote.c',
  'service.c',
  link_with: backend,
  dependencies: net_dep,
)
remote_absent = files('absent.c')
