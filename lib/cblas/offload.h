/* Which products go to the device. */
#pragma once

#include "cblas/product.h"

/* Computes a valid product, or returns false and leaves it to the caller. Without `has_blas`,
 * clinfer's own CPU code is worth using too. */
bool offload(const struct product *product, bool has_blas);
