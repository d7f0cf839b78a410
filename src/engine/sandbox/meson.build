# The part of the engine that only sandlot-http has, because it needs the store or HTTP.
sandbox_libraries = [engine_dep, net_dep, dependency('sqlite3', version: '>=3.35')]

sandbox = static_library(
  'sandbox',
  '../serve/fetch.c',
  '../serve/port.c',
  '../serve/preview.c',
  '../serve/preview_edit.c',
  '../serve/services.c',
  '../serve/serving.c',
  '../serve/slots.c',
  '../serve/supervise.c',
  '../live/attended.c',
  '../live/background.c',
  '../live/background_io.c',
  '../live/background_table.c',
  '../live/context_table.c',
  '../live/contexts.c',
  '../live/output_log.c',
  'create.c',
  'default.c',
  'history.c',
  'keys.c',
  'records.c',
  'registry.c',
  'roster.c',
  'runs.c',
  'sandbox.c',
  'seats.c',
  'store.c',
  'visit.c',
  'warden.c',
  dependencies: sandbox_libraries,
)

sandbox_dep = declare_dependency(link_with: sandbox, dependencies: sandbox_libraries)
