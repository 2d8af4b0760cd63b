/* An OpenCL driver for tests: it presents any platform and devices, computes on PoCL, and fails
 * on request. Each copy of the library reads "key=value" lines from its own path plus ".conf";
 * fake_drivers.py writes them and lists the keys. */
#pragma once

#include <CL/cl_icd.h>
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))
#define MAX_FAKE_DEVICES 4

/* Settings that follow a line "device=NAME" belong to that device, counted from 0. */
#define WHOLE_PLATFORM (-1)

void settings_load(void);
/* NULL if it is not set. */
const char *setting(int device, const char *key);
unsigned long long setting_number(int device, const char *key, unsigned long long otherwise);

/* Appends a line to the file that the setting "log" names. */
void record(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Crashes, aborts, exits, sleeps or spins as the setting `key` says. Returns whether it says
 * "fail". */
bool misbehave(const char *key);

extern const struct _cl_icd_dispatch *pocl;
extern cl_device_id pocl_device;
extern struct _cl_icd_dispatch calls;

/* Replaces the entries of `calls` that make and use contexts. */
void intercept_work(void);
/* Then adds the deaths that the setting "at" asks for. */
void intercept_deaths(void);
