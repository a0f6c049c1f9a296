sources += files('unit.c')

sources += custom_target(
  input: files(
    'beta_zero.graph',
    'conv_near_max.graph',
    'norm_chain.graph',
    'select_divide.graph',
    'srgan_overflow.graph',
  ),
  output: 'starting_graphs.c',
  command: [embed_program, '@OUTPUT@', '--table', 'STARTING_GRAPHS', '@INPUT@'])
