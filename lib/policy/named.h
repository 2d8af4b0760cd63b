/* Devices that flags and variables name. */
#pragma once

#include "policy/chooser.h"

/* Leaves the chooser without a device, the CPU or a trouble if the policy is to decide. */
clinfer_status choose_named(struct chooser *chooser);
