sources += files('encoding.c')

starting_graphs = files(
  'beta_zero.graph',
  'conv_near_max.graph',
  'norm_chain.graph',
  'select_divide.graph',
  'srgan_overflow.graph',
)
sources += custom_target(
  input: starting_graphs,
  output: 'starting_graphs.c',
  command: [embed_program, '@OUTPUT@', '--table', 'STARTING_GRAPHS', '@CURRENT_SOURCE_DIR@', '@INPUT@'])
