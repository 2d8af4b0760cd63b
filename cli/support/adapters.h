/* --lora and --lora-scaled, as llama.cpp spells them. */
#pragma once

#include "cli/support/options.h"

#include <clinfer/model.h>

struct adapter_flags {
    struct {
        const char *path; /* within an argument */
        size_t length;
        float scale;
    } items[MAX_LISTED];
    size_t count;
};

/* Into a struct adapter_flags. */
option_parser option_adapters, option_scaled_adapters;

/* One allocation, which the caller frees. NULL when out of memory. */
clinfer_adapter *adapters_list(const struct adapter_flags *flags);
