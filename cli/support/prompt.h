/* A command's text: from -p, -f or standard input. Commands that use it end with piped_finish. */
#pragma once

#include "cli/support/input.h"
#include "cli/support/options.h"
#include "cli/support/piped.h"

/* `typed`, or the file at `path`, or else standard input unless that is a terminal. `flags` do not
 * apply to what was typed. */
int prompt_read(const struct usage *usage, const char *typed, const char *path, unsigned flags,
                struct bytes *text);
/* Adds what is piped in beside that text, after a blank line. */
int prompt_add_piped(unsigned flags, struct bytes *text);
