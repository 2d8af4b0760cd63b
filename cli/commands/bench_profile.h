/* `bench --profile`: where the devices' time goes. */
#pragma once

#include "api/tools.h"
#include "cli/support/json.h"

/* Takes over what clinfer_tools_profile gave, and adds it as `test`. */
int profile_add(json_t *profiles, const char *test, json_t *devices);
/* `unit` is what was counted: "token". */
void profile_print(const char *test, const char *unit, const json_t *profile);
