# Always run, so that a new file in runtime/ is noticed. Its output changes only when an asset has.
assets_c = custom_target(
  input: [guest, warm],
  output: 'assets.c',
  command: [embed, '@OUTPUT@', 'asset', runtime_dir, '@INPUT@'],
  build_always_stale: true,
)

launcher = static_library(
  'launcher',
  'cell.c',
  'cgroup.c',
  'cgroup_find.c',
  'cgroup_systemd.c',
  'cgroup_usage.c',
  'client.c',
  'copy.c',
  'copy_entry.c',
  'disk.c',
  'enclose.c',
  'folder.c',
  'identity.c',
  'image.c',
  'keeper.c',
  'launcher.c',
  'parents.c',
  'podman.c',
  'setup.c',
  'supervise.c',
  'volumes.c',
  assets_c,
  include_directories: src,
  link_with: [walls, base],
)
