fuzz_targets = {
  'address': [],
  'calls': files('../simulation/virtual_loop.cpp'),
  'framed': files('../simulation/virtual_loop.cpp'),
  'handshake': files('../simulation/virtual_loop.cpp'),
  'invitation': [],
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
  runs = name == 'handshake' ? 10000 : 100000 # each of those has a key exchange
  test('fuzz ' + name, target, args: ['-seed=1', f'-runs=@runs@'], suite: 'fuzz', timeout: 600)
endforeach
