/* `bench --profile`: where the devices' time goes. */
#pragma once

#include "api/tools.h"
#include "cli/support/json.h"

/* Leaves out of the next profile what has run so far. */
void profile_restart(clinfer_engine *engine);
/* Adds what ran since, over `tokens` tokens, as `test`: an object for each device that worked. */
int profile_add(json_t *profiles, const char *test, clinfer_engine *engine, size_t tokens);
/* `unit` is what was counted: "token". */
void profile_print(const char *test, const char *unit, const json_t *profile);
