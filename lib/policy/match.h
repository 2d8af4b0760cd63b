/* What the words of flags, variables and policies name. */
#pragma once

#include "platform/inventory.h"
#include "policy/policy.h"

/* A number below 32. Larger ones, like 580, are parts of names. */
bool match_is_index(const char *word, size_t *index);

/* For these, a NULL word and "auto" match anything. */
bool match_platform(const struct inventory *inventory, const struct platform *platform,
                    const char *word);
bool match_device(const struct device *device, const char *word);
bool match_rule(const struct inventory *inventory, const struct platform *platform,
                const struct device *device, const struct policy_rule *rule);

/* Whether a driver that did not start is the platform meant, going by its library's name. */
bool match_icd(const struct icd *icd, const char *word);
