// What each framework documents that it may do, and its envelopes admit (docs/verdicts.md).
#pragma once

#include "ir/dialect.h"

Rewrites framework_profile(Dialect dialect, bool on_cuda);
