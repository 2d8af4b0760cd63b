/* Pieces of messages about drivers. */
#pragma once

#include "platform/device.h"

#define DEVICE_TITLE_SIZE 400

/* "gfx1031 [Radeon RX 6700 XT] (amd-app)" */
void device_title(const struct device *device, char title[DEVICE_TITLE_SIZE]);

#define DEATH_SIZE 64

/* "the driver aborted (SIGABRT)", from a status of waitpid, or -1 if there is none. */
void describe_death(int wait_status, char text[DEATH_SIZE]);

/* The line of a log that best says what went wrong: the first error, or else the last line. */
void telling_line(const char *log, char *line, size_t size);
