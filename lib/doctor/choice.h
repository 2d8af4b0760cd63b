/* What clinfer would choose, given the test results in a snapshot. */
#pragma once

#include "doctor/snapshot.h"
#include "policy/selection.h"

/* The snapshot's first record of a device in an inventory, or NULL. */
struct device_facts *choice_find_device(struct snapshot *snapshot, const struct device *device);

/* `input` needs no test function. A request that cannot be met is a result. */
clinfer_status choice_record(struct selection_input input, struct snapshot *snapshot,
                             clinfer_error *error);
/* For pasted output: with no policy, and taking untested devices to work. */
clinfer_status choice_guess(struct snapshot *snapshot, clinfer_error *error);
