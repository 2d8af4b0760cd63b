/* CLBlast against our own kernels, timed in the probe where `clinfer tune` has not done so. */
#pragma once

#include "backend/opencl/state.h"

/* Whether the node's best recipe depends on a comparison that is still open. If so, `clblast` is
 * the recipe with which CLBlast would run it. */
bool race_is_due(const struct opencl *opencl, const struct node *node, struct recipe *clblast);
/* Closes that comparison in the backend's tuning. The probe's cache remembers the times. Where
 * CLBlast does not work, the profile's assumption stands. */
void race_run(struct opencl *opencl, const struct node *node, bool clblast_works);
