/* One report for work that several handles share. */
#pragma once

#include "base/bytes.h"

#include <clinfer/report.h>

#include <string.h>

/* Zeroed means empty. */
struct report_sum {
    clinfer_report report;
    struct bytes fallbacks;
};

/* `other` may be NULL. The result lasts as long as the two, or until the next call. */
static inline const clinfer_report *report_sum(struct report_sum *sum, const clinfer_report *first,
                                               const clinfer_report *other)
{
    if (!other)
        return first;
    sum->report = first->device_ops || !other->device_ops ? *first : *other;
    sum->report.device_ops = first->device_ops + other->device_ops;
    sum->report.cpu_ops = first->cpu_ops + other->cpu_ops;
    sum->report.clblast_calls = first->clblast_calls + other->clblast_calls;
    sum->report.launches = first->launches + other->launches;
    bytes_free(&sum->fallbacks);
    bytes_append(&sum->fallbacks, first->fallbacks,
                 first->fallback_count * sizeof(clinfer_fallback));
    for (size_t index = 0; index < other->fallback_count; index++) {
        const clinfer_fallback *at = &other->fallbacks[index];
        bool is_known = false;
        for (size_t i = 0; i < first->fallback_count; i++)
            is_known |= strcmp(first->fallbacks[i].what, at->what) == 0;
        bytes_append(&sum->fallbacks, at, is_known ? 0 : sizeof *at);
    }
    sum->report.fallbacks = (const clinfer_fallback *)sum->fallbacks.data;
    sum->report.fallback_count = sum->fallbacks.size / sizeof(clinfer_fallback);
    return &sum->report;
}
