/* The entries of a driver's dispatch table. */
#pragma once

#include <CL/cl_icd.h>

typedef void *(*find_platform_call)(cl_platform_id platform, const char *name);

/* Asks a cl_khr_icd 2.0 driver for every entry. Those that it lacks stay NULL. */
void dispatch_fill(struct _cl_icd_dispatch *table, cl_platform_id platform,
                   find_platform_call find);

/* The name of an entry that clinfer calls and that is NULL, or NULL if there is none. */
const char *dispatch_find_gap(const struct _cl_icd_dispatch *table);
