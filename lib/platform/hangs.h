/* Hangs are the only failures that are remembered: until a reboot, or for an hour. */
#pragma once

#include "base/bytes.h"

void hangs_remember(const struct bytes *key, double time_limit, const char *description);
/* A hang under a shorter limit than `time_limit` does not count. */
bool hangs_recall(const struct bytes *key, double time_limit, char *description, size_t size);
void hangs_forget(void);
