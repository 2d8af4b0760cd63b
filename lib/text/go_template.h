/* Ollama's chat templates, which are in Go's text/template, rewritten as Jinja. */
#pragma once

#include "base/view.h"

/* Whether an action starts as only Go's do. */
bool is_go_template(struct text_view source);
/* Appends a template that takes the variables of chat.h. */
clinfer_status go_template_translate(struct text_view source, const char *origin,
                                     struct bytes *jinja, clinfer_error *error);
