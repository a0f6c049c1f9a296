#include "db/sql.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

bool sql_fail(Db *db, Error *error) {
    int code = sqlite3_extended_errcode(db->connection);
    int cause = sqlite3_system_errno(db->connection);
    const char *path = db->path;
    db->met_lock = (code & 0xff) == SQLITE_BUSY;
    if (code == SQLITE_READONLY_ROLLBACK)
        return error_set(error,
                         "%s has an interrupted write, which cannot be undone where it is "
                         "read-only; copy it and its -journal file to a writable folder",
                         path);
    if (code == SQLITE_READONLY_DBMOVED)
        return error_set(error,
                         "%s was moved or deleted while in use; if it was moved, give its new "
                         "name with --db",
                         path);
    switch (code & 0xff) {
    case SQLITE_BUSY:
        return error_set(error,
                         "%s is locked by another program; close that, or wait longer with "
                         "UNFUSE_DB_WAIT=SECONDS",
                         path);
    case SQLITE_FULL:
        return error_set(error, "cannot write %s: the disk is full; what it held is intact", path);
    case SQLITE_READONLY:
        return error_set(error, "cannot write %s: it or its folder is read-only; give another --db",
                         path);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return error_set(error,
                         "%s is damaged or truncated; copy it again from its source, or salvage "
                         "it with sqlite3's .recover",
                         path);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        return error_set(error, "cannot use %s: %s; check its disk, quota and permissions", path,
                         cause ? strerror(cause) : sqlite3_errmsg(db->connection));
    default:
        return error_set(error, "%s: %s", path, sqlite3_errmsg(db->connection));
    }
}

bool db_met_lock(const Db *db) { return db->met_lock; }

sqlite3_stmt *sql_prepare(Db *db, const char *sql, Error *error) {
    sqlite3_stmt *statement = NULL;
    while ((statement = sqlite3_next_stmt(db->connection, statement)))
        if (strcmp(sqlite3_sql(statement), sql) == 0 && !sqlite3_stmt_busy(statement))
            return statement;
    if (sqlite3_prepare_v2(db->connection, sql, -1, &statement, NULL) != SQLITE_OK)
        sql_fail(db, error);
    return statement;
}

bool sql_script(Db *db, const char *sql, Error *error) {
    return sqlite3_exec(db->connection, sql, NULL, NULL, NULL) == SQLITE_OK || sql_fail(db, error);
}

static void bind_value(sqlite3_stmt *statement, int index, const json_t *value) {
    if (json_is_string(value))
        sqlite3_bind_text(statement, index, json_string_value(value), -1, SQLITE_TRANSIENT);
    else if (json_is_integer(value))
        sqlite3_bind_int64(statement, index, json_integer_value(value));
    else if (json_is_real(value))
        sqlite3_bind_double(statement, index, json_real_value(value));
    else if (json_is_boolean(value))
        sqlite3_bind_int(statement, index, json_is_true(value));
    else if (json_is_array(value) || json_is_object(value))
        sqlite3_bind_text(statement, index, json_dumps(value, JSON_COMPACT), -1, free);
    else
        sqlite3_bind_null(statement, index);
}

static json_t *column_value(sqlite3_stmt *statement, int column) {
    const char *declared = sqlite3_column_decltype(statement, column);
    declared = declared ? declared : "";
    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL:
        return json_null();
    case SQLITE_INTEGER:
        if (strcmp(declared, "BOOLEAN") == 0)
            return json_boolean(sqlite3_column_int(statement, column));
        return json_integer(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT:
        return json_real(sqlite3_column_double(statement, column));
    default: {
        const char *text = (const char *)sqlite3_column_text(statement, column);
        if (strcmp(declared, "JSON TEXT") != 0)
            return json_text(text);
        json_t *parsed = json_loads(text, JSON_DECODE_ANY, NULL);
        return parsed ? parsed : json_null();
    }
    }
}

bool sql_each(Db *db, const char *sql, json_t *parameters, bool (*visit)(json_t *row, void *data),
              void *data, Error *error) {
    json_auto_t *owned = parameters;
    sqlite3_stmt *statement = sql_prepare(db, sql, error);
    if (!statement)
        return false;
    int count = sqlite3_bind_parameter_count(statement);
    // json_pack gives NULL for a string that is not UTF-8.
    if (count > 0 && !owned)
        return error_set(error, "%s: text must be UTF-8", db->path);
    for (int i = 1; i <= count; i++)
        bind_value(statement, i,
                   json_object_get(owned, sqlite3_bind_parameter_name(statement, i) + 1));
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW && visit) {
        json_auto_t *row = json_object();
        for (int i = 0; i < sqlite3_column_count(statement); i++)
            json_object_set_new(row, sqlite3_column_name(statement, i), column_value(statement, i));
        if (!visit(row, data))
            break;
    }
    bool ok = status == SQLITE_ROW || status == SQLITE_DONE || sql_fail(db, error);
    sqlite3_reset(statement);
    return ok;
}

bool sql_run(Db *db, const char *sql, json_t *parameters, Error *error) {
    return sql_each(db, sql, parameters, NULL, NULL, error);
}

static bool append_row(json_t *row, void *rows) { return json_array_append(rows, row) == 0; }

json_t *sql_rows(Db *db, const char *sql, json_t *parameters, Error *error) {
    json_auto_t *rows = json_array();
    return sql_each(db, sql, parameters, append_row, rows, error) ? json_incref(rows) : NULL;
}

static bool keep_row(json_t *row, void *first) {
    *(json_t **)first = json_incref(row);
    return false;
}

json_t *sql_row(Db *db, const char *sql, json_t *parameters, Error *error) {
    json_t *first = json_null();
    return sql_each(db, sql, parameters, keep_row, &first, error) ? first : NULL;
}

// A plain BEGIN takes the write lock late, and then fails at once rather than waiting for it.
bool db_begin(Db *db, Error *error) {
    db->met_lock = false;
    if (db->depth == 0 && !sql_script(db, "BEGIN IMMEDIATE", error))
        return false;
    db->depth++;
    return true;
}

bool db_finish(Db *db, bool ok, Error *error) {
    if (--db->depth > 0)
        return ok;
    if (ok && sql_script(db, "COMMIT", error))
        return true;
    sqlite3_exec(db->connection, "ROLLBACK", NULL, NULL, NULL);
    return false;
}

json_int_t db_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (json_int_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}
