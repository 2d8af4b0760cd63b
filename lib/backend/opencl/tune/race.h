/* Choices that no profile can make, timed in the probe, whose cache remembers the times. */
#pragma once

#include "backend/opencl/trial/trial.h"

/* Whether the node's best portable recipe depends on a comparison of CLBlast with our kernels that
 * `clinfer tune` has not made. If so, `clblast` is the trial with which CLBlast would run it. */
bool race_is_due(const struct opencl *opencl, const struct node *node, struct trial *clblast);
/* Closes that comparison in the backend's tuning. Where CLBlast does not work, the profile's
 * assumption stands. */
void race_run(struct opencl *opencl, const struct node *node, bool clblast_works);
/* If `best` is of a tier that has never been measured on such a card, times it against what would
 * run without it. True if it lost, and so has left the target. */
bool race_next_tier(struct opencl *opencl, const struct node *node, const struct recipe *best);
