// PyTorch: eager mode against torch.compile.
#pragma once

#include "exec/frameworks/framework.h"

extern const Framework TORCH_FRAMEWORK;
