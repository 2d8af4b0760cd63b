/* A command's text: from -p, -f or standard input. Commands that use it end with piped_finish. */
#pragma once

#include "cli/input.h"
#include "cli/options.h"
#include "cli/piped.h"

/* `typed`, or the file at `path`, or else standard input unless that is a terminal. `flags` do not
 * apply to what was typed. */
int prompt_read(const struct usage *usage, const char *typed, const char *path, unsigned flags,
                struct text *text);
/* Adds what is piped in beside that text, after a blank line. */
int prompt_add_piped(unsigned flags, struct text *text);
