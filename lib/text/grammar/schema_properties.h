/* What a schema says of an object's properties. */
#pragma once

#include "text/grammar/schema_keywords.h"

/* A new object of those that are declared or required, in order; true marks the required. */
json_t *properties_named(const struct applied *applied);
/* Whether an answer may have others too. */
bool properties_are_open(const struct applied *applied);
struct applied properties_value(const struct applied *applied, const char *name);
/* What propertyNames allows, in a grammar of code points. */
node_id properties_keys(struct grammar *grammar, const struct applied *applied);

/* Refuses a oneOf unless no answer for one branch can be valid under another. */
void properties_check_exclusive(const struct applied *applied, const json_t *branches);
