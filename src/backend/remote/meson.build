http_sources += files(
  'daytona.c',
  'e2b.c',
  'remote.c',
  'remote_box.c',
  'remote_session.c',
  'service.c',
)

# Only static assertions: the build fails if the Python copy of the guest protocol differs from the headers.
http_sources += custom_target(
  input: [meson.project_source_root() / 'scripts/check_frames.py', runtime_dir / 'remote/frames.py'],
  output: 'frames_check.c',
  command: [python, '@INPUT@', '@OUTPUT@'],
)
