tool_sources = files(
  'bench.cpp',
  'bench_protocol.cpp',
  'bench_run.cpp',
  'bench_server.cpp',
  'command_line.cpp',
  'main.cpp',
  'program.cpp',
  'quantities.cpp',
)
tool = executable(
  'uvrdma',
  tool_sources,
  cpp_args: '-DUVRDMA_VERSION="@0@"'.format(meson.project_version()),
  dependencies: uvrdma_dep,
  install: true,
)
