/* The element-wise functions of OP_MAP. */
#pragma once

#include "graph/codes.h"
#include "graph/ports.h"

size_t function_arity(enum function function);
/* Whether its code is large on a device, and few models need it. */
bool function_is_rare(enum function function);
#define RARE_FUNCTIONS 13
/* The definition of each function. */
double function_value(enum function function, double x, double y, double z);
/* Whether it takes integers to integers or truth values, which fp32 might get wrong. */
bool function_takes_integers(enum function function);
#define INTEGER_FUNCTIONS 21
/* The definition of those. Results wrap, and the remainder of a division by zero is 0. */
int64_t function_integer(enum function function, int64_t x, int64_t y, int64_t z);
/* The function that defines an activation, with the slope as its `y`. FUNCTION_COUNT for
 * ACTIVATION_SOFT_CAP, which has none. */
enum function activation_function(enum activation activation);
/* The reverse. ACTIVATION_NONE for a function that is no activation. */
enum activation function_activation(enum function function);
