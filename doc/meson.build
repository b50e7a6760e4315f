install_man('uvrdma.1')

doxygen = find_program('doxygen', required: false, native: true)
if doxygen.found()
  doxyfile = configure_file(
    input: 'Doxyfile.in',
    output: 'Doxyfile',
    configuration: {
      'VERSION': meson.project_version(),
      'HEADERS': meson.project_source_root() / 'include',
      'OUTPUT': meson.current_build_dir(),
    },
  )
  run_target('reference', command: [doxygen, doxyfile])
endif
