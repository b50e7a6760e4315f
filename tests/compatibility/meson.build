# The stage "compatibility" of tests/run. It is a project of its own, because it uses three builds of the library.
project(
  'uvrdma-compatibility',
  ['c', 'cpp'],
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu11', 'cpp_std=c++20', 'optimization=0', 'debug=false', 'warning_level=3'],
)
add_test_setup('all')

cpp = meson.get_compiler('cpp')
libuv = dependency('libuv', include_type: 'system')
in_own_network = find_program('../in-own-network')

root = meson.project_source_root() / '../..'
first_release = meson.project_build_root() / '../first'
grown_library = meson.project_build_root() / '../grown/build/lib'

# Each is a source tree with a folder "build".
releases = {'today': root}
has_first_release = import('fs').is_dir(first_release / 'build')
if has_first_release
  releases += {'first': first_release}
endif

test('abidiff', find_program('abi/test_abi.py'), args: root / 'build/lib/libuvrdma.so', timeout: 300)
test('versions', find_program('abi/test_versions.py'), args: root / 'build')

sanitized = declare_dependency(compile_args: ['-fsanitize=address', '-g1'], link_args: '-fsanitize=address')
test_data = static_library('test_data', '../support/data.cpp', include_directories: '..')
peers_and_tools = {}
guarded = {}

foreach release, tree : releases
  uvrdma = declare_dependency(
    compile_args: '-I' + tree / 'include',
    dependencies: [cpp.find_library('uvrdma', dirs: tree / 'build/lib', static: false), libuv],
  )
  peer = executable(f'peer_@release@', 'peers/peer.cpp', include_directories: '..', link_with: test_data, dependencies: uvrdma)
  peers_and_tools += {release: [peer.full_path(), tree / 'build/sample_app/tool/uvrdma']}

  if release == 'today'
    foreach language : ['c', 'cpp']
      source = f'secret/guarded.@language@'
      guarded += {language: executable(f'@language@_guarded', source, dependencies: [uvrdma, sanitized])}
    endforeach
  endif

  foreach language, source : {'c': 'structs/c_structs.c', 'cpp': 'structs/cpp_structs.cpp'}
    program = executable(f'@language@_structs_@release@', source, dependencies: [uvrdma, sanitized])
    foreach name, folder : {'its own library': tree / 'build/lib', 'the grown library': grown_library}
      test(
        f'@language@_structs_@release@ on @name@',
        in_own_network,
        args: [files('structs/run-on-library'), folder, program],
        timeout: 300,
      )
    endforeach
  endforeach
endforeach

if not has_first_release
  test(
    'programs and peers of the first release',
    find_program('bash'),
    args: ['-c', 'echo "skipped: it needs a git checkout whose history has the first release"; exit 77'],
  )
  subdir_done()
endif

foreach language, program : guarded
  test(
    f'a secret is never left out in @language@',
    in_own_network,
    args: [files('secret/test_guarded.py'), program, root / 'build', first_release / 'build', grown_library / '..'],
    timeout: 300,
  )
endforeach

pair_releases = [files('peers/pair_releases.py'), peers_and_tools['first'], peers_and_tools['today']]
test('old and new peers on loopback', in_own_network, args: [pair_releases, 'software', '127.0.0.1'], timeout: 600)
test(
  'old and new peers on rxe and siw',
  find_program('../lab/run-if-possible'),
  args: ['/usr/bin/python3', pair_releases, 'verbs', '192.0.2.1', '198.51.100.1'],
  workdir: root, # the lab sees only this folder
  priority: 1, # before the short tests, which then fill the gaps
  timeout: 1200,
)
