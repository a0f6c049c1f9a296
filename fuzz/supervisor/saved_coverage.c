// Keeps a campaign's coverage for the next one, to which only what neither has met is new. It holds
// for one build of the compiler, since its features are places in that build's source.
#include "fuzz/supervisor/supervisor.h"

#include "db/json.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static void name_build(const Supervisor *supervisor, char name[ID_CAPACITY]) {
    const char *versions = field_text(supervisor->ready, "versions");
    snprintf(name, ID_CAPACITY, "%016" PRIx64, (uint64_t)XXH3_64bits(versions, strlen(versions)));
}

bool coverage_restore(Supervisor *supervisor, Error *error) {
    json_auto_t *saved =
        db_load_graphs(supervisor->db, SAVED_COVERAGE, supervisor->saved_under, error);
    char build[ID_CAPACITY];
    name_build(supervisor, build);
    gsize size = 0;
    g_autofree guchar *bits = g_base64_decode(field_text(saved, build), &size);
    supervisor->shared->is_resumed = size == COVERAGE_SIZE / 8;
    for (int i = 0; supervisor->shared->is_resumed && i < COVERAGE_SIZE; i++)
        supervisor->shared->coverage[i] = bits[i / 8] >> i % 8 & 1;
    return saved != NULL;
}

bool coverage_save(const Supervisor *supervisor, Db *db, Error *error) {
    if (supervisor->options->no_corpus)
        return true;
    guchar bits[COVERAGE_SIZE / 8] = {0};
    for (int i = 0; i < COVERAGE_SIZE; i++)
        bits[i / 8] |= (guchar)(supervisor->shared->coverage[i] << i % 8);
    char build[ID_CAPACITY];
    name_build(supervisor, build);
    g_autofree char *text = g_base64_encode(bits, sizeof bits);
    json_auto_t *saved = json_pack("{ss}", build, text);
    return db_prune_graphs(db, SAVED_COVERAGE, supervisor->saved_under, 0, error) &&
           db_save_graphs(db, SAVED_COVERAGE, supervisor->saved_under, saved, error);
}
