/* What the symbols of an expression do. */
#pragma once

#include "text/jinja/syntax.h"

/* All but "and" and "or", which may leave their right side unevaluated. */
struct value operator_apply(struct machine *machine, enum operator_kind operation,
                            struct value left, struct value right);

/* As in Jinja, a dot prefers a method to an item, and brackets prefer the item. */
struct value value_attribute(struct machine *machine, struct value subject, struct text_view name);
struct value value_subscript(struct machine *machine, struct value subject, struct value key);
/* `step` is not zero. */
size_t range_length(int64_t start, int64_t stop, int64_t step);
/* `bounds` is start, stop and step, each an integer or none. */
struct value value_slice(struct machine *machine, struct value subject,
                         const struct value bounds[3]);
