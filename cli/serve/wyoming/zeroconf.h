/* Announcing Wyoming by Zeroconf (DNS-SD), so that Home Assistant finds it. The system's Avahi
 * daemon does the announcing; clinfer only talks to that, over D-Bus. */
#pragma once

#include "cli/serve/sockets.h"

struct zeroconf;

/* Fails if there is no way to reach a daemon, so that this shows before any model loads. */
int zeroconf_create(struct zeroconf **zeroconf);
/* From now on, and again whenever the daemon restarts. */
void zeroconf_announce(struct zeroconf *zeroconf, const struct listener *listener);
/* Withdraws the announcement. */
void zeroconf_free(struct zeroconf *zeroconf);
