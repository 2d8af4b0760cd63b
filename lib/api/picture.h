/* From the marks of pictures to their tokens. */
#pragma once

#include "api/handles.h"
#include "text/marked.h"
#include "text/tokenizer.h"

/* As tokenizer_encode, but after a failure `tokens` may have grown. */
clinfer_status encode_with_pictures(const struct model *model, struct text_view text,
                                    struct encode_options options, struct token_list *tokens,
                                    clinfer_error *error);
