/* The flags of sampling, which fill a clinfer_generation_options. */
#pragma once

#include "cli/support/options.h"

#include <clinfer/generation.h>

extern const struct option_row sampling_rows[];

/* Before any flag. */
clinfer_generation_options sampling_defaults(uint64_t seed);
/* With the model's own values where no flag was given. */
clinfer_generation_options sampling_complete(clinfer_generation_options options,
                                             const clinfer_sampling *model);
