common_sources += files(
  'attempt_log.c',
  'backend_list.c',
  'breaker.c',
  'engine.c',
  'failover.c',
  'folder_store.c',
  'pool.c',
  'provision.c',
  'python_mount.c',
  'restore_packages.c',
  'staging_dir.c',
  'workspace.c',
)
