launcher_sources = files(
  'child.c',
  'client.c',
  'inspect.c',
  'launched_box.c',
  'launcher.c',
  'loopback.c',
  'setup.c',
  'shared_volumes.c',
  'standbys.c',
  'supervise.c',
  'supervise_disk.c',
  'warm_parents.c',
)

subdir('protocol')
subdir('ids')
subdir('cgroup')
subdir('storage')
subdir('rootfs')
subdir('podman')

# Always run, so that a new file in runtime/ is noticed. Its output changes only when an asset has.
assets_c = custom_target(
  input: [guest, warm],
  output: 'assets.c',
  command: [embed, '@OUTPUT@', 'asset', runtime_dir, '@INPUT@'],
  build_always_stale: true,
)

launcher = static_library('launcher', launcher_sources, assets_c, include_directories: src, link_with: [walls, base])
