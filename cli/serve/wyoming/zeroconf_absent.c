#include "cli/serve/wyoming/zeroconf.h"
#include "cli/support/report.h"

int zeroconf_create(struct zeroconf **zeroconf)
{
    *zeroconf = NULL;
    report_failure(EXIT_USAGE, "--zeroconf", "clinfer was built without Avahi's client library");
    report_hint("install it (Debian: libavahi-client-dev) and build again, or give Home Assistant "
                "the host and port");
    return EXIT_USAGE;
}

void zeroconf_announce(struct zeroconf *zeroconf, const struct listener *listener)
{
    (void)zeroconf;
    (void)listener;
}

void zeroconf_free(struct zeroconf *zeroconf)
{
    (void)zeroconf;
}
