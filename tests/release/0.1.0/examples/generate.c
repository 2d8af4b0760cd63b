/* Streams a language model's answer.
 * cc generate.c $(pkg-config --cflags --libs clinfer) && ./a.out model.gguf "Hello" */
#include <clinfer/clinfer.h>

#include <stdio.h>

int main(int count, char **arguments)
{
    if (count != 3) {
        fprintf(stderr, "usage: %s MODEL PROMPT\n", arguments[0]);
        return 2;
    }
    clinfer_message message = {.role = "user", .content = arguments[2]};
    clinfer_chat chat = {.size = sizeof chat, .messages = &message, .message_count = 1};
    clinfer_generation_options options = {.size = sizeof options, .max_tokens = 64};

    clinfer_model *model = NULL;
    clinfer_tokens prompt = {0};
    clinfer_decoder *decoder = NULL;
    clinfer_generation *generation = NULL;
    clinfer_error error;
    int failed =
        clinfer_environment_apply(NULL, &error) ||
        clinfer_model_load(arguments[1], NULL, &model, &error) ||
        clinfer_model_tokenize_chat(model, &chat, &prompt, &error) ||
        clinfer_decoder_create(model, NULL, &decoder, &error) ||
        clinfer_generation_create(decoder, prompt.ids, prompt.count, &options, &generation, &error);

    /* To cancel, leave the loop. */
    const clinfer_generation_state *state =
        failed ? NULL : clinfer_generation_get_state(generation);
    while (!failed && !state->finish) {
        failed = clinfer_generation_step(generation, &error) != CLINFER_OK;
        if (!failed)
            fwrite(state->piece, 1, state->piece_size, stdout);
        fflush(stdout);
    }
    if (failed)
        fprintf(stderr, "%s: %s\n", error.what, error.why);
    else
        putchar('\n');
    clinfer_generation_free(generation);
    clinfer_decoder_free(decoder);
    clinfer_tokens_free(&prompt);
    clinfer_model_free(model);
    return failed;
}
