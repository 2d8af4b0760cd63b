/* Reads clinfo's output, as pasted in a forum: the default form, -l, --raw, or AMD's own. */
#pragma once

#include "doctor/snapshot.h"

/* Fills a zeroed snapshot. `name` is for messages. */
clinfer_status clinfo_read(const char *name, const char *text, struct snapshot *snapshot,
                           clinfer_error *error);
