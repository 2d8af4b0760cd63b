/* A dense kernel takes its layouts and options as arguments. So it has one trial, which goes
 * through each of its paths, and builds every program that any size could need. */
#include "backend/opencl/trial/trial.h"

struct sample {
    struct form form;
    struct extent extent;
};

#define MAX_SAMPLES 4

static struct form accumulating(struct form form)
{
    form.params.gemm.alpha = -0.75F;
    form.params.gemm.beta = 0.5F;
    return form;
}

static size_t gemm_samples(const struct tile_shape *tile, struct sample *samples)
{
    size_t m = (size_t)tile->down * tile->rows + 4, n = (size_t)tile->across * tile->columns + 8;
    unsigned both = TRANSPOSE_A | TRANSPOSE_B;
    samples[0].form = with_epilogue(gemm_form(3, 19, 301, 0), ACTIVATION_GELU, false);
    samples[1].form = with_epilogue(gemm_form(m, n, 76, 0), ACTIVATION_RELU, true);
    samples[2].form = with_epilogue(gemm_form(m + 1, n + 1, 37, both), ACTIVATION_GELU, false);
    samples[3].form = accumulating(gemm_form(m, n, 44, both));
    samples[3].form.params.gemm.batches[1] = 2;
    return 4;
}

/* CLBlast has other kernels for small sizes, for partial tiles and for whole ones. */
static size_t clblast_samples(unsigned transposes, struct sample *samples)
{
    samples[0].form = with_epilogue(gemm_form(3, 19, 37, transposes), ACTIVATION_GELU, false);
    samples[1].form = accumulating(gemm_form(133, 139, 549, transposes));
    samples[2].form = gemm_form(128, 128, 512, transposes);
    return 3;
}

static size_t window_samples(const struct form *form, struct sample *samples)
{
    static const struct window_axis none = {1, 1, 1, 0, 0, 0};
    uint32_t transposed = form->params.sliding.transposed, dilation = transposed ? 1 : 2;
    samples[0] = (struct sample){
        window_form(form->op, none, (struct window_axis){7, 3, dilation, 4, 2, transposed}),
        {.images = 1, .channels = 101, .width = 23, .outputs = 9}};
    samples[1] = (struct sample){
        window_form(form->op, (struct window_axis){3, 2, 1, 1, 0, 0},
                    (struct window_axis){2, 1, dilation, 0, 1, 0}),
        {.images = 2, .channels = 12, .rows = 19, .width = 16, .outputs = transposed ? 70 : 140}};
    samples[1].form.params.sliding.groups = 2;
    samples[1].form.params.sliding.rectify_input = 1;
    samples[1].form.params.sliding.input_slope = 0.125F;
    samples[1].form.params.sliding.pool = POOL_AVERAGE_PADDED;
    for (size_t index = 0; index < 2 && form->op == OP_CONV; index++) {
        samples[index].form =
            with_epilogue(samples[index].form, index ? ACTIVATION_RELU : ACTIVATION_GELU, index);
        samples[index].form.params.sliding.transposed = transposed;
    }
    return 2;
}

static clinfer_status run_samples(struct opencl *opencl, const struct trial *trial, bool briefly,
                                  clinfer_error *error)
{
    const struct recipe *recipe = &trial->recipe;
    struct sample samples[MAX_SAMPLES] = {0};
    size_t count = recipe->method == METHOD_GEMM      ? gemm_samples(&recipe->gemm.large, samples)
                   : recipe->method == METHOD_CLBLAST ? clblast_samples(recipe->transposes, samples)
                                                      : window_samples(&trial->form, samples);
    clinfer_status status = CLINFER_OK;
    for (size_t index = 0; index < (briefly ? 1 : count) && status == CLINFER_OK; index++)
        status = trial_run(opencl, &(struct trial){samples[index].form, *recipe},
                           &samples[index].extent, TRIAL_GUARD_BYTES, error);
    return status;
}

clinfer_status trial_run_dense(struct opencl *opencl, const struct trial *trial, bool briefly,
                               clinfer_error *error)
{
    struct trial each = *trial;
    clinfer_status status = CLINFER_OK;
    if (trial->recipe.method == METHOD_GEMM) {
        each.recipe.gemm.small = trial->recipe.gemm.large;
        status = run_samples(opencl, &each, briefly, error);
        each.recipe.gemm.large = each.recipe.gemm.small = trial->recipe.gemm.small;
    }
    if (status == CLINFER_OK)
        status = run_samples(opencl, &each, briefly, error);
    return status;
}
