/* The numbers that a schema allows. */
#pragma once

#include "text/grammar/schema_keywords.h"

/* Both are included. A long double holds every integer of 64 bits. */
struct interval {
    long double least, most;
};

struct interval numbers_interval(const struct applied *applied);
bool numbers_admit(const struct applied *applied, const json_t *value);
/* In a grammar of code points. */
node_id numbers_language(struct grammar *grammar, const struct applied *applied, bool integers);
/* The shortest digits that read back as the number. */
node_id numbers_literal(struct grammar *grammar, const json_t *value);
