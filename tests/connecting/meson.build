connecting = executable(
  'connecting_tests',
  'lookups_test.cpp',
  'threads_test.cpp',
  dependencies: [test_support, internals],
  override_options: quick_to_compile,
)
test('connecting', in_own_network, args: connecting, suite: 'software', depends: tool, timeout: 600)
