#include "report/ranking.h"

#include "db/json.h"
#include "report/upstream.h"

typedef struct {
    const json_t *known;
    size_t limit;
    json_t *chosen, *deferred;
} Selection;

static void append_deferred(Selection *selection) {
    json_array_extend(selection->chosen, selection->deferred);
    json_array_clear(selection->deferred);
}

static bool take_finding(json_t *finding, void *data) {
    Selection *selection = data;
    upstream_annotate(selection->known, finding);
    bool is_open = field_is(finding, "status", "new") || field_is(finding, "status", "confirmed");
    if (!is_open)
        append_deferred(selection);
    bool defer = is_open && *field_text(finding, "known");
    json_array_append(defer ? selection->deferred : selection->chosen, finding);
    return selection->limit == 0 || json_array_size(selection->chosen) < selection->limit;
}

json_t *ranking_select(Db *db, const Filter *filter, const json_t *known, size_t limit,
                       Error *error) {
    json_auto_t *chosen = json_array(), *deferred = json_array();
    Selection selection = {known, limit, chosen, deferred};
    if (!db_each_finding(db, filter, take_finding, &selection, error))
        return NULL;
    append_deferred(&selection);
    while (limit > 0 && json_array_size(chosen) > limit)
        json_array_remove(chosen, json_array_size(chosen) - 1);
    return json_incref(chosen);
}
