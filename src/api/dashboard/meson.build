http_sources += files(
  'door.c',
)

# Debian ships xterm.js as CommonJS modules, which esbuild makes into one that a browser can load.
xterm = []
esbuild = find_program('esbuild', required: false)
fs = import('fs')
if esbuild.found() and fs.is_dir(get_option('xterm'))
  xterm_css = get_option('xterm') / 'css/xterm.css'
  xterm_files = {'xterm.js': get_option('xterm'), 'xterm.css': fs.is_file(xterm_css) ? xterm_css : get_option('xterm') / 'lib/xterm.css'}
  foreach name, source : xterm_files
    xterm += custom_target(
      output: name,
      command: [esbuild, source, '--bundle', '--format=esm', '--minify', '--log-level=error', '--outfile=@OUTPUT@'],
    )
  endforeach
else
  warning('The dashboard will have no terminal: that needs esbuild, and xterm.js in ' + get_option('xterm'))
endif

http_sources += custom_target(
  input: xterm,
  output: 'files.c',
  command: [embed, '@OUTPUT@', 'dashboard_file', meson.project_source_root() / 'dashboard', xterm],
  build_always_stale: true,
)
