/* One progress bar on stderr, drawn only on a terminal. Messages erase it first. */
#pragma once

/* `fraction` runs from 0 to 1. `detail` follows the bar and may be NULL. Cheap to call often. */
void progress_show(const char *label, double fraction, const char *detail);
void progress_clear(void);
