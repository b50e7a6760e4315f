static_library(
  'manual_examples',
  'c_examples.c',
  'examples.cpp',
  dependencies: uvrdma_dep,
  override_options: quick_to_compile,
)
foreach name : ['check_excerpts', 'check_manual', 'check_sample_size']
  test(name, find_program(name + '.py'), suite: 'docs')
endforeach

recipes = executable(
  'recipe_tests',
  'late_write_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: quick_to_compile,
)
test('recipes', recipes, suite: 'docs', timeout: 600)
test('recipes on shared memory', recipes, suite: 'docs', kwargs: on_shared_memory)
