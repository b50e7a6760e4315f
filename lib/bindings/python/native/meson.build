# The extension uvrdma._native, with the library inside it. Only the tests and ../meson.build ask for it.

# This is the Python that a native file names, or else the one that runs Meson.
python = import('python').find_installation(modules: ['pybind11'], required: false)
if not python.found() or not import('fs').exists(python.get_variable('INCLUDEPY') / 'Python.h')
  subdir_done()
endif
python_headers = python.dependency(required: false, include_type: 'system')
if not python_headers.found()
  subdir_done()
endif

# pkg-config would prefer the system's pybind11 to the one that pip has installed for this Python.
pybind11_folder = run_command(python, '-c', 'import pybind11; print(pybind11.get_include())', check: true)

python_extension = python.extension_module(
  '_native',
  'alarm.cpp',
  'array_functions.cpp',
  'array_view.cpp',
  'calls_class.cpp',
  'convert.cpp',
  'dlpack.cpp',
  'driver.cpp',
  'endpoint_class.cpp',
  'errors.cpp',
  'forks.cpp',
  'gil.cpp',
  'group_class.cpp',
  'hooks.cpp',
  'keywords.cpp',
  'loan.cpp',
  'lost_work.cpp',
  'mailbox.cpp',
  'memory_classes.cpp',
  'module.cpp',
  'peer.cpp',
  'pending.cpp',
  'request_class.cpp',
  'resize_guards.cpp',
  'serving.cpp',
  'session_class.cpp',
  'session_log.cpp',
  'strided_copy.cpp',
  'waiting.cpp',
  objects: library_objects,
  include_directories: [public_include, private_include],
  cpp_args: '-isystem' + pybind11_folder.stdout().strip(),
  dependencies: [private_dependencies, python_headers],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  override_options: ['unity=on', 'unity_size=100'], # each file would compile most of pybind11 again
  build_by_default: false,
)
alias_target('python-extension', python_extension)
