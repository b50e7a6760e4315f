fuzz_targets = {
  'address': [],
  'calls': files('../simulation/virtual_loop.cpp'),
  'challenge': [],
  'framed': files('../simulation/virtual_loop.cpp'),
  'mpa': [],
  'remote_key': [],
  'rings': [],
  'stream': files('stream_reader.cpp'),
}
foreach name, more_sources : fuzz_targets
  target = executable(
    name + '_fuzz',
    name + '_fuzz.cpp',
    'entry.cpp',
    more_sources,
    dependencies: [test_headers, internals],
    cpp_args: '-fsanitize=fuzzer',
    link_args: '-fsanitize=fuzzer',
  )
  test('fuzz ' + name, target, args: ['-seed=1', '-runs=100000'], suite: 'fuzz', timeout: 600)
endforeach
