subdir('common')
subdir('local')
subdir('client')
subdir('server')

common_sources += files(
  'dispatch.c',
)

# Each program's main function. These are in no library, so that tests can link all the rest.
sandlot_sources = []
sandlot_http_sources = []
subdir('sandlot')
subdir('sandlot_http')
