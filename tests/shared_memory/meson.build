shared_memory = executable(
  'shared_memory_tests',
  'bad_client_test.cpp',
  'bad_server_test.cpp',
  'choice_test.cpp',
  'cost_test.cpp',
  'descriptors_test.cpp',
  'limits_test.cpp',
  'meddling_test.cpp',
  'processes_test.cpp',
  'raw_side.cpp',
  'traces.cpp',
  'users_test.cpp',
  'wake_up_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: quick_to_compile,
)

# The first two look for sockets that are left, so each has a network of its own. limits_test.cpp and users_test.cpp
# run in the lab.
test(
  'shared memory',
  in_own_network,
  args: [shared_memory, '--source-file-exclude=*/cost_test.cpp,*/descriptors_test.cpp,*/limits_test.cpp,*/users_test.cpp,*/wake_up_test.cpp'],
  depends: peer,
  suite: 'software',
  timeout: 900,
)
test(
  'cost of shared memory',
  in_own_network,
  args: [shared_memory, '--source-file=*/cost_test.cpp,*/descriptors_test.cpp'],
  depends: peer,
  suite: 'endurance',
  timeout: 900,
)
# The two sides race only if each has a processor.
test(
  'wake-ups on shared memory',
  shared_memory,
  args: '--source-file=*/wake_up_test.cpp',
  is_parallel: false,
  priority: 2, # first, so that it need not wait for the longest test to end
  suite: 'endurance',
  timeout: 900,
)
