tool_sources = files(
  'bench.cpp',
  'bench_protocol.cpp',
  'bench_run.cpp',
  'bench_server.cpp',
  'cat.cpp',
  'channel.cpp',
  'command_line.cpp',
  'forward.cpp',
  'main.cpp',
  'program.cpp',
  'quantities.cpp',
  'relay.cpp',
)
tool = executable(
  'uvrdma',
  tool_sources,
  sources_shared_with_tool,
  include_directories: private_include,
  cpp_args: '-DUVRDMA_VERSION="@0@"'.format(meson.project_version()),
  dependencies: uvrdma_dep,
  install: true,
)
