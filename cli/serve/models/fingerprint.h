/* Tells a model's files from others that took their place. It is no defence against forgery. */
#pragma once

#include <stdint.h>

/* Of the weights and settings in a folder, or of a file and FILE.json. It reads them whole. */
uint64_t fingerprint_of(const char *path);
