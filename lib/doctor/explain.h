/* Explains the OpenCL and CLBlast errors in another program's log. */
#pragma once

#include "doctor/diagnosis.h"

/* The diagnosis's snapshot need only tell the distribution, for the fixes. */
void explain_log(struct diagnosis *diagnosis, const char *text);
