/* The time and the memory that a request may take, in either protocol. */
#pragma once

#include "cli/serve/server.h"

/* For a request that began at `began`, by clock_seconds, and of which `size` bytes have come. */
double intake_seconds_left(const struct server *server, double began, size_t size);

/* Of json_input_prepare's result. */
size_t intake_values_limit(const struct server *server);

/* With that limit, these keep all that a JSON request takes within 8 times --max-body. */
struct allowance {
    size_t text; /* bytes of one prompt or chat, which templates and tokenizers copy many times */
    size_t template_memory;
};

/* For a request whose parsed JSON holds `held` bytes. */
struct allowance intake_allowance(const struct server *server, size_t held);

/* Raises `*held`, which is an upload's share of the memory for all uploads, to at least `size`. */
bool intake_hold(struct server *server, size_t *held, size_t size, struct refusal *refusal);
void intake_release(struct server *server, size_t *held);
