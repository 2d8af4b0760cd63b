/* What `doctor --report` finds, as JSON that holds no private name. */
#pragma once

#include "cli/support/json.h"
#include "cli/support/options.h"

#include <clinfer/doctor.h>

/* Checks the chosen devices, and adds "version", "only" and "devices" to the doctor's own result.
 * After a failure that leaves nothing to print, it releases that and leaves NULL. */
int doctor_survey(const clinfer_device_options *devices, const struct text_list *only,
                  double seconds, json_t **result);

/* Prints that result for a bug report. In doctor_markdown.c. */
void doctor_print_markdown(const json_t *result);
