# Only their headers are used, so the installed tool needs none of them.
foreach header, package : {
  'fmt/format.h': 'libfmt-dev',
  'nlohmann/json.hpp': 'nlohmann-json3-dev',
  'utf8.h': 'libutfcpp-dev',
}
  if not cpp.has_header(header)
    error(f'The uvrdma tool needs <@header@>. On Debian and Ubuntu, install @package@. To build only the library,',
      'give Meson -Dtool=false.')
  endif
endforeach

# The tests run the man page's recipe, also where they see only the build folder.
man_page_for_tests = import('fs').copyfile('../../doc/uvrdma.1')

tool_sources = files(
  'addresses.cpp',
  'bench.cpp',
  'bench_protocol.cpp',
  'bench_report.cpp',
  'bench_run.cpp',
  'bench_server.cpp',
  'cat.cpp',
  'check.cpp',
  'check_protocol.cpp',
  'check_run.cpp',
  'check_server.cpp',
  'check_trials.cpp',
  'command_line.cpp',
  'copy.cpp',
  'cp.cpp',
  'file.cpp',
  'forward.cpp',
  'info.cpp',
  'info_report.cpp',
  'json.cpp',
  'main.cpp',
  'new_file.cpp',
  'ping.cpp',
  'program.cpp',
  'quantities.cpp',
  'relay.cpp',
  'secret_file.cpp',
  'service.cpp',
  'source_file.cpp',
  'standard_channel.cpp',
  is_windows ? 'system_windows.cpp' : 'system_linux.cpp',
  'tcp_channel.cpp',
  'text.cpp',
)
tool = executable(
  'uvrdma',
  tool_sources,
  man_page_for_tests,
  has_verbs ? ['adapter.cpp', 'check_immediates.cpp', 'devices.cpp'] : 'devices_none.cpp',
  objects: objects_of_unit['shared_with_tool'],
  include_directories: private_include,
  cpp_args: '-DFMT_HEADER_ONLY',
  dependencies: [uvrdma_dep, private_dependencies],
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)
