subdir('common')
subdir('local')
subdir('client')
subdir('server')

common_sources += files(
  'exec_http.c',
)

main_c = files('main.c')
remote_absent = files('remote_absent.c')
