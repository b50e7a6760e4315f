far_server = executable('far_server', 'far_server.cpp', dependencies: [test_headers, uvrdma_dep])
paths = executable(
  'path_tests',
  'failover_test.cpp',
  'hosts.cpp',
  'moves_test.cpp',
  'obstacles_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: quick_to_compile,
)
test(
  'fifty silent cuts',
  in_own_network,
  args: [paths, '--test-suite=host'],
  suite: 'endurance',
  depends: far_server,
  priority: 1, # it mostly waits
  timeout: 900,
)
