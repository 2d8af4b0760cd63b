/* `bench --profile`: where the devices' time goes. */
#pragma once

#include "cli/json.h"

#include <clinfer/decoder.h>

/* Leaves out of the next profile what has run so far. */
void profile_restart(clinfer_decoder *decoder);
/* What ran since, over `tokens` tokens: an object for each device that took part. NULL when out
 * of memory. */
json_t *profile_take(clinfer_decoder *decoder, size_t tokens);
void profile_print(const char *test, const json_t *profile);
