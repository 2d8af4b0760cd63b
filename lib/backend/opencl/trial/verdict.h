/* The main process's side of a trial. */
#pragma once

#include "backend/opencl/state.h"

/* The first recipe for a node that passes, asking the probe once about each. */
enum support verdict_choose(struct opencl *opencl, const struct node *node, struct recipe *recipe,
                            clinfer_error *why);
