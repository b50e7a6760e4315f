python_needs = []
has_python_tests = (
  is_variable('python_extension') and run_command(python, '-c', 'import numpy', check: false).returncode() == 0
)
if not has_python_tests
  reason = 'skipped: it needs the headers of Python, pybind11 and NumPy; run tests/install-packages test'
  test('Python', find_program('sh'), args: ['-c', f'echo "@reason@"; exit 77'], suite: 'python')
  subdir_done()
endif

python_stage = custom_target(
  'python-stage',
  input: python_extension,
  output: 'stage',
  command: [find_program('make-stage'), '@INPUT@', '@OUTPUT@'],
  build_always_stale: true,
  build_by_default: true,
)
python_needs += [samples, python_stage]

stage = meson.current_build_dir() / 'stage'
python_environment = {'PYTHONPATH': stage, 'TEST_SAMPLES': meson.project_build_root() / 'sample_app'}
python_tests = ['-B', '-m', 'unittest', 'discover', '--verbose', '--start-directory', 'tests/python/stage/tests/python']
# The same, for a shell in the build folder.
python_variables = 'PYTHONPATH="$PWD/tests/python/stage" TEST_SAMPLES="$PWD/sample_app"'

interpreter = python
if get_option('b_sanitize') != 'none'
  interpreter = executable(
    'sanitized_python',
    'sanitized_python.cpp',
    dependencies: python.dependency(embed: true, include_type: 'system'),
  )
  # Python's own pools would hide a use after free. It leaves much of its memory to the end of the process.
  python_environment += {'PYTHONMALLOC': 'malloc', 'ASAN_OPTIONS': 'detect_leaks=0'}
endif

variables_of_test = {'Python on TCP': {}, 'Python on shared memory': {'TEST_SHARED_MEMORY': '1'}}
variables_of_test += {'Python without the GIL': {'TEST_LOOP': 'serving', 'TEST_SHARED_MEMORY': '1'}}
if run_command(python, '-c', 'import uvloop', check: false).returncode() == 0
  variables_of_test += {'Python on uvloop': {'TEST_LOOP': 'uvloop'}}
else
  test('Python on uvloop', find_program('sh'), args: ['-c', 'echo "skipped: it needs uvloop"; exit 77'], suite: 'python')
endif

foreach name, variables : variables_of_test
  test(
    name,
    interpreter,
    args: python_tests,
    env: python_environment + variables,
    workdir: meson.project_build_root(),
    depends: python_needs,
    suite: 'python',
    timeout: 600,
  )
endforeach

# `tests/run pytorch` names a Python that has it.
look_for_pytorch = 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))'
if run_command(python, '-c', look_for_pytorch, check: false).returncode() == 0
  foreach name, variables : {'PyTorch on TCP': {}, 'PyTorch on shared memory': {'TEST_SHARED_MEMORY': '1'}}
    test(
      name,
      python,
      args: python_tests + ['--pattern', 'with_pytorch.py'],
      env: python_environment + variables,
      workdir: meson.project_build_root(),
      depends: python_stage,
      suite: 'pytorch',
      timeout: 600,
    )
  endforeach
endif
