#include "cli/delivery.h"

#include "cli/cli.h"
#include "db/db.h"
#include "ir/text.h"
#include "report/terminal.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool can_be_written(const char *path, Error *error) {
    if (!path || strcmp(path, "-") == 0)
        return true;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    bool is_writable = access(path, F_OK) == 0 ? access(path, W_OK) == 0
                       : errno == ENOENT       ? access(dirname(folder), W_OK | X_OK) == 0
                                               : false;
    return is_writable || error_set(error, "cannot write %s: %s", path, strerror(errno));
}

bool delivery_check(const Delivery *delivery, Error *error) {
    if (!cli_check_output(delivery->output, delivery->force, error) ||
        !can_be_written(delivery->output, error) || !can_be_written(delivery->database, error))
        return false;
    if (!delivery->database || access(delivery->database, F_OK) != 0)
        return true;
    Db *db = db_open(delivery->database, DB_CREATE, error);
    if (db)
        db_close(db);
    return db != NULL;
}

bool delivery_write(const Delivery *delivery, const Graph *graph, Error *error) {
    const char *path = delivery->output;
    // Standard output, a pipe or a device has no folder for tensor files.
    struct stat status;
    if (strcmp(path, "-") != 0 && (lstat(path, &status) != 0 || S_ISREG(status.st_mode)))
        return cli_check_output(path, delivery->force, error) &&
               graph_write_file(graph, path, error);
    Arena *arena = arena_new();
    bool ok = cli_write_output(path, graph_to_text(graph, arena), delivery->force, error);
    arena_free(arena);
    return ok;
}

bool delivery_store(const Delivery *delivery, Minimized *result, bool *is_new, Error *error) {
    if (!result->repro.trigger)
        result->repro.trigger = trigger_to_json(&result->trigger);
    Db *db = db_open(delivery->database, DB_CREATE, error);
    if (!db)
        return false;
    bool stored = db_add_repro(db, 0, &result->repro, is_new, error);
    db_close(db);
    return stored;
}

void delivery_explain(const Repro *repro, FILE *file) {
    terminal_print_word(repro->verdict, file);
    fprintf(file, " on %s: ", repro->target);
    terminal_print_text(repro->title, file);
    fputc('\n', file);
    Repro shown = *repro;
    shown.graph = "";
    terminal_print_repro(&shown, file);
}
