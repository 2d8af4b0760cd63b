/* The time and the memory that a request may take while it arrives, in either protocol. */
#pragma once

#include "cli/serve/server.h"

/* For a request that began at `began`, by seconds_now, and of which `size` bytes have come. */
double intake_seconds_left(const struct server *server, double began, size_t size);

/* Raises `*held`, which is an upload's share of the memory for all uploads, to at least `size`. */
bool intake_hold(struct server *server, size_t *held, size_t size, struct refusal *refusal);
void intake_release(struct server *server, size_t *held);
