#include "text/tokenizer/byte_alphabet.h"

#include "base/utf8.h"

/* Printable Latin-1 keeps its code; the other bytes are numbered from 256 in order. */
enum {
    DELETE = 0x7f,
    NO_BREAK_SPACE = 0xa0,
    SOFT_HYPHEN = 0xad,
    CODE_OF_NUL = 256,
    CODE_OF_DELETE = CODE_OF_NUL + ' ' + 1,
    CODE_OF_SOFT_HYPHEN = CODE_OF_DELETE + NO_BREAK_SPACE - DELETE + 1,
};

static int32_t code_of_byte(int32_t byte)
{
    if (byte <= ' ')
        return CODE_OF_NUL + byte;
    if (byte >= DELETE && byte <= NO_BREAK_SPACE)
        return CODE_OF_DELETE + byte - DELETE;
    return byte == SOFT_HYPHEN ? CODE_OF_SOFT_HYPHEN : byte;
}

/* Negative outside the alphabet. */
static int32_t byte_of_code(int32_t code)
{
    if (code < CODE_OF_NUL)
        return code;
    if (code < CODE_OF_DELETE)
        return code - CODE_OF_NUL;
    if (code < CODE_OF_SOFT_HYPHEN)
        return code - CODE_OF_DELETE + DELETE;
    return code == CODE_OF_SOFT_HYPHEN ? SOFT_HYPHEN : -1;
}

void byte_alphabet_encode(struct text_view bytes, struct bytes *out)
{
    for (size_t i = 0; i < bytes.size; i++)
        utf8_append(out, code_of_byte((unsigned char)bytes.data[i]));
}

void byte_alphabet_decode(struct text_view spelling, struct bytes *out)
{
    for (size_t position = 0; position < spelling.size;) {
        struct character character = utf8_at(spelling, position);
        int32_t byte = byte_of_code(character.code);
        if (byte >= 0)
            bytes_append(out, &(unsigned char){(unsigned char)byte}, 1);
        else
            bytes_append(out, spelling.data + position, character.size);
        position += character.size;
    }
}
