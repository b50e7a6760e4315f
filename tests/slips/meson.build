compilers = {'gcc': 'g++', 'clang': 'clang++'} + {cpp.get_id(): [cpp.cmd_array(), get_option('cpp_args')]}
foreach name, command : compilers
  test('slips with ' + name, find_program('check_slips.py'), args: command, suite: 'structure', timeout: 300)
endforeach
