# The project that pip builds. Meson cannot make a parent folder a subproject, so this runs the library's project in a
# build folder of its own, and takes the extension from there.
project('uvrdma', version: '0.3.0', license: 'BSD-2-Clause', meson_version: '>=1.0.0')

if host_machine.system() != 'linux' or meson.is_cross_build()
  error('uvrdma for Python needs Linux, and cannot be cross-compiled.')
endif

fs = import('fs')
python = import('python').find_installation(modules: ['pybind11'], pure: false)
if not fs.exists(python.get_variable('INCLUDEPY') / 'Python.h')
  error('uvrdma needs the headers of Python. On Debian and Ubuntu, install python3-dev.')
endif

# A source distribution carries its own copy of the library.
library_source = meson.current_source_dir() / (fs.is_dir('library') ? 'library' : '../../..')
library_build = meson.current_build_dir() / 'library-build'
meson.add_dist_script(find_program('add-library-to-sdist'), library_source)

meson_program = find_program('meson')
native_file = meson.current_build_dir() / 'native.ini'
configure_file(input: 'native.ini.in', output: 'native.ini', configuration: {'PYTHON': python.full_path()})
setup = run_command(
  meson_program,
  ['setup', library_build, library_source],
  fs.exists(library_build / 'build.ninja') ? '--reconfigure' : [],
  ['--native-file', native_file],
  ['-Ddefault_library=static', '-Dtests=disabled', '-Dtool=false'],
  '-Doptimization=' + get_option('optimization'),
  '-Ddebug=' + get_option('debug').to_string(),
  '-Db_ndebug=' + (not get_option('debug')).to_string(),
  '-Dverbs=' + (get_option('verbs').disabled() ? 'disabled' : 'enabled'),
  '-Dsecret=' + (get_option('secret').disabled() ? 'disabled' : 'enabled'),
  check: false,
)
message(setup.stdout() + setup.stderr())
if setup.returncode() != 0
  error(
    'uvrdma cannot be built here, for the reason above. On Debian and Ubuntu, it needs these packages:',
    'g++ pkg-config libuv1-dev libibverbs-dev librdmacm-dev libisal-dev libssl-dev.',
    'To go without rdma-core or OpenSSL, give pip --config-settings=setup-args=-Dverbs=disabled or',
    '--config-settings=setup-args=-Dsecret=disabled.',
  )
endif

extension = '_native' + python.get_variable('EXT_SUFFIX')
custom_target(
  output: extension,
  command: [
    ['sh', '-c', '"$1" compile -C "$2" python-extension && cp "$2/lib/bindings/python/native/$3" "$3"', 'sh'],
    [meson_program, library_build, extension],
  ],
  build_always_stale: true,
  console: true,
  install: true,
  install_dir: python.get_install_dir(subdir: 'uvrdma'),
  install_tag: 'python-runtime',
)

python.install_sources(
  'uvrdma/__init__.py',
  'uvrdma/_calls.py',
  'uvrdma/_dlpack.py',
  'uvrdma/_dtypes.py',
  'uvrdma/_endpoint.py',
  'uvrdma/_futures.py',
  'uvrdma/_group.py',
  'uvrdma/_handlers.py',
  'uvrdma/_log.py',
  'uvrdma/_memory.py',
  'uvrdma/_native.pyi',
  'uvrdma/_options.py',
  'uvrdma/_requests.py',
  'uvrdma/_session.py',
  'uvrdma/_starting.py',
  'uvrdma/_tensor.py',
  'uvrdma/_values.py',
  'uvrdma/py.typed',
  'uvrdma/blocking/__init__.py',
  'uvrdma/blocking/_calls.py',
  'uvrdma/blocking/_endpoint.py',
  'uvrdma/blocking/_errand.py',
  'uvrdma/blocking/_group.py',
  'uvrdma/blocking/_handler_threads.py',
  'uvrdma/blocking/_handles.py',
  'uvrdma/blocking/_loop_thread.py',
  'uvrdma/blocking/_selector.py',
  'uvrdma/blocking/_session.py',
  'uvrdma/tensors/__init__.py',
  'uvrdma/tensors/_arrays.py',
  'uvrdma/tensors/_catalogue.py',
  'uvrdma/tensors/_fetching.py',
  'uvrdma/tensors/_publisher.py',
  'uvrdma/tensors/_publishing.py',
  'uvrdma/tensors/_reading.py',
  'uvrdma/tensors/_running.py',
  preserve_path: true,
)
