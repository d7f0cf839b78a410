# What is installed beside the programs.
datadir = get_option('datadir')
places = {'bindir': get_option('prefix') / get_option('bindir')}

configure_file(input: 'sandlot.service.in', output: '@BASENAME@', configuration: places, install_dir: 'lib/systemd/system')
configure_file(input: 'apparmor.in', output: '@BASENAME@', configuration: places, install_dir: datadir / 'sandlot')
install_data('sysusers.conf', rename: 'sandlot.conf', install_dir: 'lib/sysusers.d')
root = meson.project_source_root()
install_data(root / 'README.md', root / 'SKILL.md', install_dir: datadir / 'doc/sandlot')
install_subdir(root / 'docs', install_dir: datadir / 'doc/sandlot')

# These come from `sandlot --help`, so a cross build without an emulator has none.
from_help = {
  'man': ['sandlot.1', get_option('mandir') / 'man1'],
  'bash': ['sandlot', datadir / 'bash-completion/completions'],
  'zsh': ['_sandlot', datadir / (get_option('prefix') == '/usr' ? 'zsh/vendor-completions' : 'zsh/site-functions')],
  'fish': ['sandlot.fish', datadir / 'fish/vendor_completions.d'],
}
foreach format, file : meson.can_run_host_binaries() ? from_help : {}
  custom_target(
    output: file[0],
    command: [python, files(root / 'scripts/from_help.py'), format, sandlot],
    depends: sandlot_http,
    depend_files: 'sandlot.1.in',
    capture: true,
    install: true,
    install_dir: file[1],
  )
endforeach
