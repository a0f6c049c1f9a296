// The order in which findings deserve attention.
#pragma once

#include "db/query.h"

// The first `limit` matching findings (all, for 0), each passed through upstream_annotate. They
// come in the database's order, except that open findings which upstream knows follow the other
// open ones. The caller owns the array. NULL on error.
json_t *ranking_select(Db *db, const Filter *filter, const json_t *known, size_t limit,
                       Error *error);
