/* The doctor's report as text, and as JSON. */
#pragma once

#include "base/json.h"

#include <clinfer/doctor.h>

/* Notes take one line each, unless `verbose`. */
void doctor_print_report(const clinfer_diagnosis *diagnosis, bool verbose);
const char *doctor_severity_name(clinfer_severity severity);
size_t doctor_count(const clinfer_diagnosis *diagnosis, clinfer_severity severity);
json_t *doctor_json(const clinfer_diagnosis *diagnosis);
