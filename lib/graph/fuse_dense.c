#include "graph/fuse.h"
