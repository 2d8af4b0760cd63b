/* The built-in order of devices. */
#pragma once

#include "platform/inventory.h"
#include "platform/speed.h"

/* Among the drivers of one card, the lowest is best. */
int ranking_of_driver(enum driver driver);

/* Negative if `a` is better. `*why` says what decided, as the reason that the other one lost. */
int ranking_compare(const struct device *a, const struct device *b, const char **why);

/* How many times as fast the CPU is, if it is clearly the faster; else 0. */
double ranking_cpu_lead(const struct speeds *speeds);

/* Whether two of the inventory's devices are one piece of hardware. */
bool ranking_is_same_card(const struct inventory *inventory, const struct device *a,
                          const struct device *b);
