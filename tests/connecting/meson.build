connecting = executable(
  'connecting_tests',
  'addresses_test.cpp',
  'crowds_test.cpp',
  'lookups_test.cpp',
  'threads_test.cpp',
  cpp_args: get_option('b_sanitize') == 'none' ? [] : '-DTEST_HAS_SANITIZER',
  dependencies: [test_support, internals],
  override_options: quick_to_compile,
)
test('connecting', in_own_network, args: connecting, suite: 'software', depends: tool, timeout: 600)
