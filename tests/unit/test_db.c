#include "db/query.h"
#include "db/sql.h"
#include "db/triage.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define A "aaaaaaaaaaaaaaaa"
#define B "bbbbbbbbbbbbbbbb"
#define R1 "1111111111111111"
#define R2 "2222222222222222"
#define R3 "3333333333333333"

static Error error;
static char folder[] = "/tmp/unfuse-test-XXXXXX";

static void check(bool succeeded) {
    if (!succeeded)
        fail_msg("%s", error.message);
}

static int remove_files(void **state) {
    (void)state;
    static const char *const NAMES[] = {"a.db", "a.db-journal", "b.db", "c.db", "d.db"};
    for (int i = 0; i < COUNT_OF(NAMES); i++)
        unlink(NAMES[i]);
    return 0;
}

static Db *open_db(const char *path, DbMode mode) {
    Db *db = db_open(path, mode, &error);
    check(db);
    return db;
}

static Repro make_repro(const char *finding, const char *id, int64_t elements) {
    return (Repro){.id = id,
                   .finding = finding,
                   .target = "native:cpu",
                   .verdict = "unstable",
                   .elements = elements};
}

static bool add(Db *db, int64_t campaign, const char *finding, const char *id, int64_t elements) {
    Repro repro = make_repro(finding, id, elements);
    bool is_new;
    check(db_add_repro(db, campaign, &repro, &is_new, &error));
    return is_new;
}

static void mark(Db *db, const char *finding, Mark what) {
    json_auto_t *ids = json_pack("[s]", finding);
    check(db_mark(db, ids, &what, &error));
}

static int64_t begin(Db *db) {
    int64_t campaign = db_begin_campaign(db, "native:cpu", "1", "v", "cpu", NULL, &error);
    check(campaign);
    return campaign;
}

static void assert_field(Db *db, const char *id, const char *key, const char *expected) {
    json_auto_t *finding = db_find(db, id, &error);
    check(finding);
    char *text = json_dumps(json_object_get(finding, key), JSON_ENCODE_ANY);
    assert_string_equal(text, expected);
    free(text);
}

static void repros_round_trip(void **state) {
    (void)state;
    Db *db = open_db("a.db", DB_CREATE);
    json_auto_t *trigger = json_pack("{s[is]}", "ops", 1, "add"), *ops = json_pack("[s]", "add");
    Repro repro = make_repro(A, R1, 5);
    repro.trigger = trigger;
    repro.ops = ops;
    repro.from_band = true;
    repro.seed = "18446744073709551615";
    repro.message = "'); DROP TABLE repros; -- \xff\xe2\x82";
    check(db_add_repro(db, 0, &repro, NULL, &error));
    json_auto_t *finding = db_find(db, "AA", &error);
    json_auto_t *given = repro_to_json(&repro);
    check(db_load_repro(db, finding, &repro, &error));
    json_auto_t *stored = repro_to_json(&repro);
    assert_true(json_equal(stored, given));
    assert_non_null(strstr(repro.message, "DROP TABLE repros; -- \xef\xbf\xbd"));
    json_object_del(stored, "kernel");
    assert_false(repro_from_json(stored, &repro, &error));
    db_close(db);
}

static void findings_group_count_and_reopen(void **state) {
    (void)state;
    Db *db = open_db("a.db", DB_CREATE);
    int64_t campaign = begin(db);
    assert_true(add(db, campaign, A, R1, 9));
    assert_false(add(db, campaign, A, R2, 2));
    assert_false(add(db, 0, A, R2, 2));
    json_auto_t *hits = json_pack("{si}", A, 10);
    check(db_add_hits(db, campaign, hits, &error));
    assert_field(db, A, "hits", "13");
    assert_field(db, A, "repros", "2");
    assert_field(db, A, "repro", "\"" R2 "\"");

    mark(db, A, (Mark){.status = "expected"});
    assert_false(add(db, campaign, A, R1, 9));
    assert_field(db, A, "status", "\"expected\"");
    json_auto_t *before = db_triggers(db, "native:cpu", &error);
    assert_int_equal(json_array_size(before), 2);

    mark(db, A, (Mark){.status = "fixed"});
    json_auto_t *after = db_triggers(db, "native:cpu", &error);
    assert_int_equal(json_array_size(after), 0);
    assert_true(add(db, campaign, A, R1, 9));
    assert_field(db, A, "status", "\"new\"");
    assert_field(db, A, "reopened", "true");
    db_close(db);
}

static void shelves_keep_their_order(void **state) {
    (void)state;
    Db *db = open_db("a.db", DB_CREATE);
    json_auto_t *graphs = json_pack("{ss ss ss ss}", R3, "w", R1, "x", B, "y", A, "z");
    check(db_save_graphs(db, SAVED_CORPUS, "t", graphs, &error));
    check(db_save_graphs(db, SAVED_CORPUS, "t", graphs, &error));
    check(db_save_graphs(db, SAVED_BACKLOG, "t", graphs, &error));
    check(db_remove_graph(db, SAVED_CORPUS, "t", R1, &error));
    check(db_prune_graphs(db, SAVED_CORPUS, "t", 2, &error));
    json_auto_t *corpus = db_load_graphs(db, SAVED_CORPUS, "t", &error);
    json_auto_t *backlog = db_load_graphs(db, SAVED_BACKLOG, "t", &error);
    assert_int_equal(json_object_size(corpus), 2);
    assert_string_equal(json_object_iter_key(json_object_iter(corpus)), B);
    assert_true(json_equal(backlog, graphs));
    db_close(db);
}

static json_t *dump(Db *db) {
    static const char *const QUERIES[] = {
        "SELECT * FROM findings ORDER BY id",    "SELECT * FROM repros ORDER BY 1, 2",
        "SELECT * FROM hits ORDER BY 1, 2",      "SELECT * FROM history ORDER BY 1, 2, 3",
        "SELECT * FROM samples ORDER BY 1, 2",   "SELECT * FROM rechecks ORDER BY 1, 2, 3",
        "SELECT * FROM graphs ORDER BY 1, 2, 3", "SELECT id, ended FROM campaigns ORDER BY id"};
    json_t *tables = json_array();
    for (int i = 0; i < COUNT_OF(QUERIES); i++) {
        json_t *rows = sql_rows(db, QUERIES[i], NULL, &error);
        assert_true(json_array_size(rows) > 0);
        json_array_append_new(tables, rows);
    }
    return tables;
}

static void fill(Db *db, const char *outcome) {
    int64_t campaign = begin(db);
    add(db, campaign, A, R1, 1);
    add(db, campaign, A, R2, 2);
    add(db, 0, B, R3, 3);
    json_auto_t *figures = json_pack("{si}", "seconds", 1), *graphs = json_pack("{ss}", A, outcome);
    check(db_add_sample(db, campaign, figures, true, &error));
    check(db_save_graphs(db, SAVED_CORPUS, "t", graphs, &error));
    check(db_add_recheck(db, &(Recheck){A, "t", "v", outcome}, &error));
}

static void merge_is_idempotent_and_commutative(void **state) {
    (void)state;
    Db *a = open_db("a.db", DB_CREATE), *b = open_db("b.db", DB_CREATE);
    Db *ab = open_db("c.db", DB_CREATE), *ba = open_db("d.db", DB_CREATE);
    fill(a, "shows");
    fill(b, "gone");
    mark(a, A, (Mark){.status = "confirmed", .note = "from a"});
    mark(b, A, (Mark){.status = "reported"});
    check(db_split(b, A, R2, &error));
    check(db_merge(ab, a, &error) && db_merge(ab, b, &error));
    check(db_merge(ba, b, &error) && db_merge(ba, a, &error));
    json_auto_t *first = dump(ab), *second = dump(ba);
    assert_true(json_equal(first, second));
    check(db_merge(a, b, &error) && db_merge(a, ba, &error));
    json_auto_t *third = dump(a);
    assert_true(json_equal(first, third));
    assert_field(ab, A, "status", "\"reported\"");
    assert_field(ab, A, "note", "\"from a\"");
    assert_field(ab, A, "repros", "1");
    assert_field(ab, B, "hits", "2");
    assert_field(ab, R2, "id", "\"" R2 "\"");
    Db *all[] = {a, b, ab, ba};
    for (int i = 0; i < COUNT_OF(all); i++)
        db_close(all[i]);
}

static void commits_sync_the_folder(void **state) {
    (void)state;
    enum { EXTRA = 3 };
    for (DbMode mode = DB_CREATE; mode > DB_READ; mode--) {
        Db *db = open_db("a.db", mode);
        json_auto_t *row = sql_row(db, "PRAGMA synchronous", NULL, &error);
        assert_int_equal(field_integer(row, "synchronous"), EXTRA);
        db_close(db);
    }
}

static void only_writers_migrate_the_file(void **state) {
    (void)state;
    Db *db = open_db("a.db", DB_CREATE);
    add(db, 0, A, R1, 1);
    db_close(db);
    const char *steps[64];
    memcpy(steps, SCHEMA.migrations, sizeof *steps * (size_t)SCHEMA.version);
    steps[SCHEMA.version] = "UPDATE findings SET note = 'migrated'";
    Schema next = {steps, SCHEMA.version + 1};
    for (DbMode mode = DB_READ; mode <= DB_WRITE; mode++) {
        db = db_open_schema("a.db", mode, &next, &error);
        check(db);
        assert_field(db, A, "note", "\"migrated\"");
        db_close(db);
        db = db_open("a.db", DB_READ, &error);
        assert_int_equal(db != NULL, mode == DB_READ);
        db_close(db);
    }
    assert_non_null(strstr(error.message, "newer unfuse"));
}

static void a_killed_writer_does_not_lock_readers_out(void **state) {
    (void)state;
    Db *db = open_db("a.db", DB_CREATE);
    add(db, 0, A, R1, 1);
    db_close(db);
    pid_t child = fork();
    if (child == 0) {
        db = open_db("a.db", DB_WRITE);
        db_begin(db, &error);
        add(db, 0, A, R2, 1);
        sqlite3_db_cacheflush(db->connection);
        raise(SIGKILL);
    }
    waitpid(child, NULL, 0);
    assert_int_equal(access("a.db-journal", F_OK), 0);
    db = open_db("a.db", DB_READ);
    assert_field(db, A, "repros", "1");
    check(db_verify(db, &error));
    db_close(db);
}

static void a_failed_write_loses_nothing(void **state) {
    (void)state;
    Db *db = open_db("a.db", DB_CREATE);
    add(db, 0, A, R1, 1);
    static char kernel[1 << 20];
    memset(kernel, 'k', sizeof kernel - 1);
    Repro large = make_repro(B, R2, 1);
    large.kernel = kernel;

    check(sql_script(db, "PRAGMA max_page_count = 50", &error));
    assert_false(db_add_repro(db, 0, &large, NULL, &error));
    assert_non_null(strstr(error.message, "disk is full"));
    check(sql_script(db, "PRAGMA max_page_count = 100000", &error));

    // Here the write fails in the system, halfway through the commit.
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){300000, limit.rlim_max});
    bool stored = db_add_repro(db, 0, &large, NULL, &error);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_false(stored);
    assert_non_null(strstr(error.message, "check its disk"));

    assert_field(db, A, "hits", "1");
    assert_true(add(db, 0, B, R2, 1));
    check(db_verify(db, &error));
    db_close(db);
}

int main(void) {
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(repros_round_trip, remove_files),
        cmocka_unit_test_teardown(findings_group_count_and_reopen, remove_files),
        cmocka_unit_test_teardown(shelves_keep_their_order, remove_files),
        cmocka_unit_test_teardown(merge_is_idempotent_and_commutative, remove_files),
        cmocka_unit_test_teardown(commits_sync_the_folder, remove_files),
        cmocka_unit_test_teardown(only_writers_migrate_the_file, remove_files),
        cmocka_unit_test_teardown(a_killed_writer_does_not_lock_readers_out, remove_files),
        cmocka_unit_test_teardown(a_failed_write_loses_nothing, remove_files),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(folder);
    return failures;
}
