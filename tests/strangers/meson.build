strangers = executable(
  'stranger_tests',
  'certificate_test.cpp',
  'impostor_test.cpp',
  'second_link_test.cpp',
  'stalling_test.cpp',
  dependencies: [test_support, internals],
  override_options: quick_to_compile,
)
# The crowds use thousands of ports.
test('strangers', in_own_network, args: strangers, suite: 'software', depends: peer, timeout: 600)
test(
  'strangers on shared memory',
  in_own_network,
  args: [strangers, '--source-file=*impostor*'],
  suite: 'software',
  kwargs: on_shared_memory,
)
