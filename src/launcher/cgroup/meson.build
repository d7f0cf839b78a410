launcher_sources += files(
  'cgroup.c',
  'cgroup_find.c',
  'cgroup_systemd.c',
)
