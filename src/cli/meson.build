subdir('common')
subdir('local')
subdir('client')
subdir('server')

common_sources += files(
  'hand_over.c',
)

main_c = files('main.c')
remote_absent = files('remote_absent.c')
