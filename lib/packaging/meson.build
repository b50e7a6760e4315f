system_libraries = is_windows ? ['ws2_32'] : ['isal', 'pthread']
if openssl.found()
  system_libraries += ['ssl', 'crypto'] + (is_windows ? ['crypt32', 'ws2_32'] : [])
endif
if has_verbs
  system_libraries += ['rdmacm', 'ibverbs']
endif

# Written by hand: Meson would make each user install the headers of the private dependencies too.
package = {
  'VERSION': meson.project_version(),
  'PREFIX': get_option('prefix'),
  'BINDIR': get_option('bindir'),
  'LIBDIR': get_option('libdir'),
  'INCLUDEDIR': get_option('includedir'),
  'PRIVATE_FLAGS': '-l' + ' -l'.join(system_libraries + ['stdc++']),
  'PRIVATE_LIBRARIES': ';'.join(system_libraries + ['stdc++']),
}
configure_file(
  input: 'uvrdma.pc.in',
  output: 'uvrdma.pc',
  configuration: package,
  install_dir: get_option('libdir') / 'pkgconfig',
)
foreach name : ['uvrdmaConfig.cmake', 'uvrdmaConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: package,
    install_dir: get_option('libdir') / 'cmake/uvrdma',
  )
endforeach
