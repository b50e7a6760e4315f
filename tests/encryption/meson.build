encryption = executable(
  'encryption_tests',
  'key_updates_test.cpp',
  'privacy_test.cpp',
  'relay_test.cpp',
  'slow_reader_test.cpp',
  'tampering_test.cpp',
  'tap.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: quick_to_compile,
)
test('encryption', encryption, suite: 'software', timeout: 600)
