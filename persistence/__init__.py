"""All SQL: schema, migrations, group commit and the owner lock."""
