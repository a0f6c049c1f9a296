// What an implementation may do besides the arithmetic that every envelope covers.
//
// To allow something more, add a row to the table in allowances.c, under a rewrite of ir/rewrite.h.
#pragma once

#include "oracle/envelope/propagate.h"

Profile profile_of(Rewrites rewrites);
