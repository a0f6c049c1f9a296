// Fills a database for the end-to-end tests and the benchmark, through the calls that a campaign
// makes. Usage: store_repros DB < LINES. Each line is a repro as JSON, or an object with `seconds`,
// which is a sample. One run is one campaign.
#include "db/db.h"

#include <stdio.h>

static bool store_all(Db *db, Error *error) {
    int64_t campaign = db_begin_campaign(db, "torch:cpu", "1", "made up", "none", NULL, error);
    bool ok = campaign != 0;
    for (json_t *line; ok && (line = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));) {
        Repro repro;
        if (json_object_get(line, "seconds"))
            ok = db_add_sample(db, campaign, line, false, error);
        else
            ok = repro_from_json(line, &repro, error) &&
                 db_add_repro(db, campaign, &repro, NULL, error);
        json_decref(line);
    }
    return ok;
}

int main(int argc, char **argv) {
    Error error = {"usage: store_repros DB < LINES"};
    Db *db = argc == 2 ? db_open(argv[1], DB_CREATE, &error) : NULL;
    bool ok = db && db_begin(db, &error) && db_finish(db, store_all(db, &error), &error);
    db_close(db);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return !ok;
}
