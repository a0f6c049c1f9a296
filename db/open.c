// Opening a database: refusing what is not ours, creating, and migrating.
#include "db/sql.h"

#include <errno.h>
#include <libgen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

extern const char EMBEDDED_SCHEMA_1_SQL[], EMBEDDED_SCHEMA_2_SQL[], EMBEDDED_SCHEMA_3_SQL[],
    EMBEDDED_SCHEMA_4_SQL[];
static const char *const MIGRATIONS[] = {EMBEDDED_SCHEMA_1_SQL, EMBEDDED_SCHEMA_2_SQL,
                                         EMBEDDED_SCHEMA_3_SQL, EMBEDDED_SCHEMA_4_SQL};
const Schema SCHEMA = {MIGRATIONS, COUNT_OF(MIGRATIONS)};

// The application id is these four bytes, at this place in SQLite's header.
#define APPLICATION_TAG "unfz"
enum { APPLICATION_ID = 0x756e667a, TAG_OFFSET = 68, TAG_SIZE = 4 };
enum { DEFAULT_WAIT_SECONDS = 15, MAX_WAIT_SECONDS = 86400 };

// Reads the header without SQLite, which would roll back or checkpoint another program's database.
static bool check_header(const char *path, Error *error) {
    static const char MAGIC[] = "SQLite format 3";
    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
    char header[TAG_OFFSET + TAG_SIZE] = {0};
    size_t size = fread(header, 1, sizeof header, file);
    fclose(file);
    bool is_sqlite = memcmp(header, MAGIC, sizeof MAGIC) == 0;
    if (size == 0 || (is_sqlite && memcmp(header + TAG_OFFSET, APPLICATION_TAG, TAG_SIZE) == 0))
        return true;
    if (is_sqlite && size < sizeof header)
        return error_set(error, "%s is truncated; copy it again from its source", path);
    return error_set(error, "%s is not an unfuse database; it was left untouched", path);
}

static bool check_file(const char *path, DbMode mode, Error *error) {
    if (!*path)
        return error_set(error, "the database's name is empty");
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno != ENOENT)
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
    if (!exists && mode != DB_CREATE)
        return error_set(
            error, "%s does not exist; `unfuse fuzz` makes a database, and --db names one", path);
    if (exists && !S_ISREG(status.st_mode))
        return error_set(error, "%s is not an unfuse database: it is not a regular file", path);
    if (exists && !check_header(path, error))
        return false;
    if (mode == DB_READ)
        return true;
    if (exists && access(path, W_OK) != 0)
        return error_set(error, "cannot write %s: it is read-only; give another --db", path);
    // The journal is made beside the file.
    const char *folder = dirname(strdupa(path));
    if (access(folder, W_OK) == 0)
        return true;
    return error_set(error, "cannot write %s: the folder %s %s; give another --db", path, folder,
                     errno == ENOENT ? "does not exist" : "is read-only");
}

double db_usual_wait(void) {
    const char *text = getenv("UNFUSE_DB_WAIT");
    char *end = NULL;
    double seconds = text ? strtod(text, &end) : 0;
    if (end == text || !(seconds >= 0))
        seconds = DEFAULT_WAIT_SECONDS;
    return fmin(seconds, MAX_WAIT_SECONDS);
}

void db_set_wait(Db *db, double seconds) {
    sqlite3_busy_timeout(db->connection, (int)(1000 * seconds));
}

static bool connect_to_file(Db *db, DbMode mode, Error *error) {
    // The prefix keeps a name such as ":memory:" or "file:x" from meaning something else.
    char *name = sqlite3_mprintf("%s%s", db->path[0] == '/' ? "" : "./", db->path);
    // Readers open for writing too, where they may, or they could not roll back what a killed
    // writer left.
    int flags = SQLITE_OPEN_READWRITE | (mode == DB_CREATE ? SQLITE_OPEN_CREATE : 0);
    int status = sqlite3_open_v2(name, &db->connection, flags, NULL);
    sqlite3_free(name);
    if (status != SQLITE_OK)
        return sql_fail(db, error);
    db_set_wait(db, db_usual_wait());
    sqlite3_db_config(db->connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    return true;
}

// Call inside a transaction, so that the file's size holds still.
static bool read_version(Db *db, const Schema *schema, int *version, Error *error) {
    json_auto_t *row =
        sql_row(db, "SELECT user_version, page_size FROM pragma_user_version, pragma_page_size",
                NULL, error);
    if (!row)
        return false;
    *version = (int)field_integer(row, "user_version");
    if (*version < 0 || *version > schema->version)
        return error_set(error,
                         "%s has schema version %d, and this unfuse knows only up to %d; use a "
                         "newer unfuse",
                         db->path, *version, schema->version);
    // SQLite notices missing pages, but reads the rest of a cut one as zeros.
    struct stat status;
    if (stat(db->path, &status) == 0 && status.st_size % field_integer(row, "page_size") != 0)
        return error_set(error, "%s is damaged or truncated; copy it again from its source",
                         db->path);
    return true;
}

static bool migrate(Db *db, const Schema *schema, int version, Error *error) {
    if (version == schema->version)
        return true;
    for (; version < schema->version; version++)
        if (!sql_script(db, schema->migrations[version], error))
            return false;
    char stamp[96];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, version);
    return sql_script(db, stamp, error);
}

static void disconnect(sqlite3 *connection) {
    sqlite3_stmt *statement;
    while (connection && (statement = sqlite3_next_stmt(connection, NULL)))
        sqlite3_finalize(statement);
    sqlite3_close(connection);
}

// A reader may not change the file, so it migrates a temporary copy.
static bool switch_to_copy(Db *db, Error *error) {
    sqlite3 *file = db->connection;
    sqlite3_open("", &db->connection);
    sqlite3_backup *backup = sqlite3_backup_init(db->connection, "main", file, "main");
    bool copied = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
    sqlite3_backup_finish(backup);
    disconnect(file);
    return copied || sql_fail(db, error);
}

static bool refuse_empty(const Db *db, Error *error) {
    return error_set(error, "%s is empty, not an unfuse database; `unfuse fuzz` makes one",
                     db->path);
}

static bool prepare_reader(Db *db, const Schema *schema, Error *error) {
    int version = 0;
    if (!sql_script(db, "BEGIN", error) || !read_version(db, schema, &version, error))
        return false;
    if (version == 0)
        return refuse_empty(db, error);
    bool ok = version == schema->version
                  ? sql_script(db, "COMMIT", error)
                  : switch_to_copy(db, error) && migrate(db, schema, version, error);
    return ok && sql_script(db, "PRAGMA query_only = ON", error);
}

static bool prepare_writer(Db *db, DbMode mode, const Schema *schema, Error *error) {
    // A commit is the removal of the journal. Only EXTRA syncs the folder after that, and without
    // it a loss of power can bring the journal back, which undoes the commit.
    if (!sql_script(db, "PRAGMA synchronous = EXTRA", error) || !db_begin(db, error))
        return false;
    int version = 0;
    bool ok = read_version(db, schema, &version, error);
    if (ok && version == 0 && mode != DB_CREATE)
        ok = refuse_empty(db, error);
    ok = ok && migrate(db, schema, version, error);
    return db_finish(db, ok, error) && (mode != DB_CREATE || db_verify(db, error));
}

bool db_verify(Db *db, Error *error) {
    json_auto_t *row = sql_row(db, "PRAGMA quick_check(1)", NULL, error);
    if (row && !field_is(row, "quick_check", "ok"))
        return error_set(error,
                         "%s is damaged; copy it again from its source, or salvage it with "
                         "sqlite3's .recover",
                         db->path);
    return row != NULL;
}

Db *db_open_schema(const char *path, DbMode mode, const Schema *schema, Error *error) {
    if (!check_file(path, mode, error))
        return NULL;
    Db *db = calloc(1, sizeof *db);
    db->path = strdup(path);
    if (connect_to_file(db, mode, error) &&
        (mode == DB_READ ? prepare_reader(db, schema, error)
                         : prepare_writer(db, mode, schema, error)))
        return db;
    db_close(db);
    return NULL;
}

Db *db_open(const char *path, DbMode mode, Error *error) {
    return db_open_schema(path, mode, &SCHEMA, error);
}

void db_close(Db *db) {
    if (!db)
        return;
    disconnect(db->connection);
    free(db->path);
    free(db);
}
