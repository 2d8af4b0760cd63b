#pragma once

#include "base/path.h"

/* One of our helper programs: relative to this code in an installation that may have moved, or at
 * the top of a build tree, or else where it was configured to be, whether or not it is there. */
struct path locate_program(const char *name);
