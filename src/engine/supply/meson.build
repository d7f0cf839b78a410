common_sources += files(
  'arrival.c',
  'breaker.c',
  'draft.c',
  'engine.c',
  'failover.c',
  'lanes.c',
  'pool.c',
  'provision.c',
  'python.c',
  'shelf.c',
  'trail.c',
  'workspace.c',
)
