/* What an added token is for, told by its spelling, since files often do not say. */
#pragma once

#include "base/view.h"

/* One that chat models end a turn with, and never plain text. */
bool spelling_ends_turn(struct text_view spelling);
/* <|user|> and the like. */
bool spelling_marks_turn(struct text_view spelling);
/* A name between symbols, such as <think> or [TOOL_CALLS], as opposed to a piece of text. */
bool spelling_is_tag(struct text_view spelling);
