// What each framework documents that it may do, and its envelopes admit (docs/verdicts.md).
#pragma once

#include "ir/device_kind.h"
#include "ir/dialect.h"

Profiles framework_profiles(Dialect dialect, DeviceKind device);
