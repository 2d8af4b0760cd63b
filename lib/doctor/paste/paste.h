/* Reads any text that people paste into a snapshot: listings of devices, the output of system
 * tools, logs and their own words, in any mix. */
#pragma once

#include "doctor/snapshot.h"

/* Fills a zeroed snapshot. `name` is for messages. */
clinfer_status paste_read(const char *name, const char *text, struct snapshot *snapshot,
                          clinfer_error *error);
/* Whether it told anything of OpenCL. */
bool paste_is_relevant(const struct snapshot *snapshot);
/* Adds only the known messages and statuses, as of a program that ran on this machine. */
void paste_read_messages(const char *text, struct snapshot *snapshot);
