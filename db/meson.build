sources += files(
  'campaign.c',
  'json.c',
  'merge.c',
  'open.c',
  'query.c',
  'repro.c',
  'saved_graphs.c',
  'sql.c',
  'triage.c',
)

sources += embed.process('refresh.sql', 'schema-1.sql', 'schema-2.sql', 'schema-3.sql',
  'schema-4.sql')
