#pragma once

#include "tests/ops/harness.h"

void add_model_cases(const struct visitor *visitor);
