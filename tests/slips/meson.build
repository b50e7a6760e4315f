test(
  'refusals to compile',
  find_program('check_refusals.py'),
  args: [cpp.cmd_array(), get_option('cpp_args')],
  suite: 'structure',
  timeout: 300,
)
