// What the files of db/ share: the connection, statements and transactions.
//
// Parameters are named (:name) and come from a JSON object, which each call here releases. Rows
// come back as objects keyed by column name. A column declared JSON TEXT is parsed, and one
// declared BOOLEAN gives true or false.
#pragma once

#include "db/db.h"
#include "db/json.h"

#include <sqlite3.h>

struct Db {
    sqlite3 *connection;
    char *path;
    int depth; // of transactions
    bool met_lock;
};

typedef struct {
    const char *const *migrations; // migrations[i] takes version i to i + 1
    int version;
} Schema;

extern const Schema SCHEMA;
Db *db_open_schema(const char *path, DbMode mode, const Schema *schema, Error *error);

// Turns the connection's last error into advice. Returns false.
bool sql_fail(Db *db, Error *error);
// Statements are kept until the connection closes: reset one after use, never finalize it.
sqlite3_stmt *sql_prepare(Db *db, const char *sql, Error *error);
// Several statements with no parameters.
bool sql_script(Db *db, const char *sql, Error *error);
bool sql_run(Db *db, const char *sql, json_t *parameters, Error *error);
// An array, or NULL on error.
json_t *sql_rows(Db *db, const char *sql, json_t *parameters, Error *error);
// The first row, JSON null if there is none, or NULL on error.
json_t *sql_row(Db *db, const char *sql, json_t *parameters, Error *error);
// Calls `visit` with each row until it returns false.
bool sql_each(Db *db, const char *sql, json_t *parameters, bool (*visit)(json_t *row, void *data),
              void *data, Error *error);

// Derives a finding's row again, inside the transaction that changed what it rests on.
bool db_refresh(Db *db, const char *finding, Error *error);
// The same for all that were ever marked as duplicates, whose rows also rest on others' marks.
bool db_refresh_duplicates(Db *db, Error *error);

// Microseconds since 1970, and the SQL that spells a column of them as ISO 8601.
json_int_t db_now(void);
#define SQL_TIME(column) "strftime('%Y-%m-%dT%H:%M:%SZ', " column " / 1000000, 'unixepoch')"
#define SQL_RANDOM_ID "lower(hex(randomblob(8)))"
