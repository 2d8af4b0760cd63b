/* The command line may not include lib/base, which has the same. */
#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
