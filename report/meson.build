sources += files(
  'advice.c',
  'export.c',
  'export_cu.c',
  'export_draft.c',
  'export_py.c',
  'export_py_inputs.c',
  'export_py_xla.c',
  'html.c',
  'quote.c',
  'ranking.c',
  'redact.c',
  'script.c',
  'spreadsheet.c',
  'terminal.c',
  'upstream.c',
  'versions.c',
  'vocabulary.c',
)

sources += embed.process(
  'export_cu_runner.cuh',
  'known.tsv',
  'page/drawing.js',
  'page/page.css',
  'page/page.html',
  'page/page.js',
)
