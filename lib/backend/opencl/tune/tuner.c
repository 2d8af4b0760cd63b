#include "backend/opencl/tune/tuner.h"

#include "backend/opencl/tune/candidates.h"
#include "backend/opencl/tune/device_profile.h"
#include "backend/opencl/tune/timing.h"
#include "base/clock.h"
#include "platform/clblast.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A candidate this much behind the best on the first product is not built for the others. */
#define HOPELESS 1.15
#define DUEL_ROUNDS 5
/* Where timings are slow, no more rounds begin this long after the first. */
#define DUEL_SECONDS 2.0
/* Of a search's time, this much goes to candidates and the rest to the duel. */
#define SEARCHING_SHARE 0.85
#define CANDIDATE_SECONDS 30.0

/* Of the time, for each tier. In the dot tier, CLBlast serves unquantised models only. */
static const double shares[2][SEARCH_COUNT] = {{6, 4, 3, 6, 3, 1, 1}, {8, 6, 4, 3, 3, 1, 0}};

struct tuner {
    const struct tuner_options *options;
    struct tuning tuning;
    struct probe *probe;
    bool clblast_overridden; /* in the probe process, where that cannot be undone */
    double start;
};

struct search {
    struct tuner *tuner;
    struct target target; /* untuned */
    struct layer_products timed;
    struct example examples[LAYER_PRODUCTS];
    struct candidates candidates;
    double best_first;   /* the fastest candidate's seconds on the first product */
    double time_limit;   /* of a question; 0 for the probe's own */
    clinfer_error fault; /* of the last timing that was rejected */
    struct search_result result;
};

/* One way to run the layer's products. */
struct entrant {
    struct recipe recipes[LAYER_PRODUCTS];
    size_t passed; /* on so many products */
    bool rejected;
    double first; /* seconds for the first product in its last timing */
};

const char *search_name(size_t search)
{
    if (search == SEARCH_DENSE)
        return "gemm_or_clblast";
    return search == SEARCH_FUSED ? "fused_or_clblast" : tuned_name((enum tuned)search);
}

static void describe(const struct recipe *recipe, enum tuned kind, char *text, size_t size)
{
    size_t length = 0;
    for (size_t index = 0; index < tuned_numbers(kind) && length < size; index++)
        length += (size_t)snprintf(text + length, size - length, "%s%u", index ? "," : "",
                                   recipe->numbers[index]);
}

/* What a model would run under `tuning`, since neither defaults nor winners suit every size. */
static struct entrant entrant_for(const struct search *search, enum tuned kind,
                                  const struct tuning *tuning)
{
    struct target target = search->target;
    target.tuning = tuning;
    struct entrant entrant = {0};
    for (size_t index = 0; index < LAYER_PRODUCTS; index++) {
        const struct node *node = &search->examples[index].node;
        entrant.recipes[index] = kind == TUNED_CLBLAST ? default_clblast(&target)
                                 : kind == TUNED_GEMM  ? default_gemm(&target)
                                 : kind == TUNED_BATCH ? default_matmul(&target, node)
                                                       : default_matvec(&target, node);
    }
    return entrant;
}

static struct entrant entrant_of(const struct search *search, const struct recipe *shape)
{
    struct tuning tuning = {0};
    enum tuned kind = search->candidates.kind;
    tuning.winners[shape->dot != DOT_NONE][kind] = *shape;
    return entrant_for(search, kind, &tuning);
}

static bool ask(struct search *search, const struct timing_request *request,
                struct timing_reply *reply)
{
    struct tuner *tuner = search->tuner;
    const struct tuner_options *options = tuner->options;
    options->progress(options->user, search->result.name,
                      (clock_seconds() - tuner->start) / options->seconds);
    if (request->recipes->method == METHOD_CLBLAST) {
        bool overrides = tuning_admits(TUNED_CLBLAST, request->recipes);
        if (tuner->clblast_overridden && !overrides)
            probe_rest(tuner->probe);
        tuner->clblast_overridden = overrides;
    }
    struct probe_question question = {.fresh = true, .time_limit = search->time_limit};
    clinfer_status status = CLINFER_OK;
    if (!tuner->probe)
        status = probe_create(options->device, options->logger, &tuner->probe, &search->fault);
    if (status == CLINFER_OK)
        status = timing_ask(tuner->probe, question, request, reply, &search->fault);
    if (status != CLINFER_OK) {
        /* A bad kernel may have spoilt the process, and a probe that has hung twice gives up. */
        probe_free(tuner->probe);
        tuner->probe = NULL;
    }
    return status == CLINFER_OK;
}

/* Seconds for the first `count` products of a layer. INFINITY if rejected or given up. */
static double time_entrant(struct search *search, struct entrant *entrant, size_t count,
                           double give_up)
{
    const struct tuner_options *options = search->tuner->options;
    struct timing_request request = {.count = count,
                                     .memory =
                                         options->memory_limit ? options->memory_limit : SIZE_MAX,
                                     .give_up = give_up,
                                     .check = entrant->passed < count};
    memcpy(request.products, search->timed.products, sizeof request.products);
    memcpy(request.recipes, entrant->recipes, sizeof request.recipes);
    struct timing_reply reply;
    entrant->rejected = entrant->rejected || !ask(search, &request, &reply);
    if (entrant->rejected)
        return INFINITY;
    search->result.launches += reply.launches;
    search->result.clblast_calls += reply.clblast_calls;
    double total = 0;
    for (size_t index = 0; index < count; index++)
        total += search->timed.repeats[index] * reply.seconds[index];
    entrant->first = reply.seconds[0];
    if (isfinite(total))
        entrant->passed = size_max(entrant->passed, count);
    return total;
}

static void try_shape(struct search *search, const struct recipe *shape, struct entrant *entrant)
{
    struct candidates *candidates = &search->candidates;
    const struct logger *logger = search->tuner->options->logger;
    double seconds =
        time_entrant(search, entrant, search->timed.telling, search->best_first * HOPELESS);
    candidates->tried[candidates->count++] = (struct candidate_shape){*shape, seconds};
    if (isfinite(seconds) && seconds <= candidates_fastest(candidates)->seconds)
        search->best_first = entrant->first;
    search->result.tried++;
    search->result.rejected += entrant->rejected;

    const char *name = search->result.name;
    char text[sizeof search->result.choice];
    describe(shape, candidates->kind, text, sizeof text);
    if (entrant->rejected)
        log_debug(logger, "%s %s: rejected: %s", name, text, search->fault.why);
    else if (isfinite(seconds))
        log_debug(logger, "%s %s: %ld ns", name, text, lround(seconds * 1e9));
    else
        log_debug(logger, "%s %s: too slow on the first product", name, text);
}

static void note_fault(struct search *search)
{
    if (!search->result.problem[0])
        snprintf(search->result.problem, sizeof search->result.problem, "%s", search->fault.why);
}

/* The fastest of many noisy timings flatters itself, so the two are timed afresh, in turns. */
static void duel(struct search *search, struct entrant *holder, struct entrant *challenger)
{
    struct search_result *result = &search->result;
    /* Each return to CLBlast's own choice would take a new process, and new builds. */
    bool restarts = challenger->recipes->method == METHOD_CLBLAST &&
                    holder->recipes->method == METHOD_CLBLAST &&
                    !tuning_admits(TUNED_CLBLAST, holder->recipes);
    size_t most = restarts ? 1 : DUEL_ROUNDS;
    size_t rounds = 0, wins = 0;
    bool held = !holder->rejected, challenged = !challenger->rejected;
    double best = INFINITY, deadline = INFINITY;
    search->time_limit = 0;
    for (; rounds < most && clock_seconds() < deadline; rounds++) {
        double theirs = time_entrant(search, challenger, LAYER_PRODUCTS, INFINITY);
        double ours = time_entrant(search, holder, LAYER_PRODUCTS, INFINITY);
        wins += theirs < ours * CLEAR_MARGIN;
        best = fmin(best, theirs);
        result->before = fmin(result->before, ours);
        deadline = fmin(deadline, clock_seconds() + DUEL_SECONDS);
    }
    if (holder->rejected) {
        note_fault(search);
        result->before = INFINITY;
    }
    result->rejected += (size_t)(held && holder->rejected) + (challenged && challenger->rejected);
    result->changed =
        !challenger->rejected &&
        (holder->rejected || (2 * wins > rounds && best < result->before * CLEAR_MARGIN));
    result->after = result->changed ? best : result->before;
}

/* However short the time, one candidate is tried. */
static void try_candidates(struct search *search, double deadline)
{
    struct recipe shape;
    double each_seconds = 0;
    while ((search->candidates.count == 1 || clock_seconds() + each_seconds / 2 < deadline) &&
           candidates_next(&search->candidates, &shape)) {
        struct entrant entrant = entrant_of(search, &shape);
        if (memcmp(entrant.recipes->numbers, shape.numbers, sizeof shape.numbers) != 0) {
            snprintf(search->result.problem, sizeof search->result.problem,
                     "tuned shapes are for larger matrices than this layer's");
            return;
        }
        double start = clock_seconds();
        try_shape(search, &shape, &entrant);
        each_seconds = clock_seconds() - start;
    }
}

static void search_shapes(struct search *search, enum tuned kind, double seconds)
{
    struct search_result *result = &search->result;
    struct candidates *candidates = &search->candidates;
    struct entrant holder = entrant_for(search, kind, NULL);
    struct recipe *winner = &search->tuner->tuning.winners[holder.recipes->dot != DOT_NONE][kind];
    candidates->kind = kind;
    candidates->earlier_winner = *winner;

    double start = clock_seconds();
    try_shape(search, holder.recipes, &holder);
    if (holder.rejected)
        note_fault(search);
    else
        search->time_limit = fmax(CANDIDATE_SECONDS, 3 * (clock_seconds() - start));
    try_candidates(search, start + seconds * SEARCHING_SHARE);

    const struct candidate_shape *fastest = candidates_fastest(candidates);
    struct entrant challenger = entrant_of(search, &fastest->recipe);
    challenger.passed = search->timed.telling;
    challenger.rejected = fastest == candidates->tried;
    if (challenger.rejected)
        result->before = result->after = time_entrant(search, &holder, LAYER_PRODUCTS, INFINITY);
    else
        duel(search, &holder, &challenger);
    if (holder.rejected)
        note_fault(search);
    if (result->changed)
        describe(&fastest->recipe, kind, result->choice, sizeof result->choice);
    /* A search that could time no candidate has learnt nothing against an earlier winner. */
    if (isfinite(result->after) && candidates->count > 1)
        *winner = result->changed ? fastest->recipe : (struct recipe){0};
}

/* Sets `ours_is_faster`, which holds the default, and returns false if neither works. */
static bool compare(struct search *search, enum tuned ours, enum tuned rival, bool *ours_is_faster)
{
    static const char *const names[TUNED_COUNT] = {
        [TUNED_BATCH] = "fused", [TUNED_CLBLAST] = "clblast", [TUNED_GEMM] = "gemm"};
    const struct tuning *tuning = &search->tuner->tuning;
    struct search_result *result = &search->result;
    struct entrant holder = entrant_for(search, *ours_is_faster ? ours : rival, tuning);
    struct entrant challenger = entrant_for(search, *ours_is_faster ? rival : ours, tuning);
    duel(search, &holder, &challenger);
    result->tried = 2;
    if (!isfinite(result->after))
        return false;
    *ours_is_faster = *ours_is_faster != result->changed;
    snprintf(result->choice, sizeof result->choice, "%s", names[*ours_is_faster ? ours : rival]);
    return true;
}

static void compare_dense(struct search *search)
{
    struct tuning *tuning = &search->tuner->tuning;
    bool faster = gemm_kernel_is_faster(&search->target);
    if (compare(search, TUNED_GEMM, TUNED_CLBLAST, &faster)) {
        tuning->gemm_compared = true;
        tuning->gemm_is_faster = faster;
    }
}

static void compare_fused(struct search *search)
{
    struct tuning *tuning = &search->tuner->tuning;
    struct target tuned = search->target;
    tuned.tuning = tuning;
    bool faster = fused_matmul_is_faster(&search->target);
    if (compare(search, TUNED_BATCH, gemm_kernel_is_faster(&tuned) ? TUNED_GEMM : TUNED_CLBLAST,
                &faster)) {
        tuning->batch_compared = true;
        tuning->fused_is_faster = faster;
    }
}

static clinfer_status make_examples(struct search *search, enum tuned kind, clinfer_error *error)
{
    const struct tuner_options *options = search->tuner->options;
    size_t memory = device_memory(options->device);
    if (options->memory_limit)
        memory = size_min(memory, options->memory_limit);
    search->timed = layer_products_for(kind, &options->layer, options->device, memory);
    search->result.layer = search->timed.layer;
    search->result.rows = search->timed.products->extent.rows;
    clinfer_status status = CLINFER_OK;
    for (size_t index = 0; index < LAYER_PRODUCTS && status == CLINFER_OK; index++) {
        const struct product *product = &search->timed.products[index];
        status = example_create(&product->form, &product->extent, &search->examples[index], error);
    }
    return status;
}

static clinfer_status run_search(struct tuner *tuner, size_t which, double seconds,
                                 clinfer_error *error)
{
    const struct tuner_options *options = tuner->options;
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return FAIL_MEMORY(error, "tuning");
    search->tuner = tuner;
    search->target = (struct target){.device = options->device, .dot = options->dot};
    search->best_first = INFINITY;
    search->result = (struct search_result){
        .name = search_name(which), .before = INFINITY, .after = INFINITY, .choice = "default"};
    enum tuned kind = which == SEARCH_FUSED   ? TUNED_CLBLAST
                      : which == SEARCH_DENSE ? TUNED_GEMM
                                              : (enum tuned)which;
    const struct clblast *clblast;
    clinfer_status status = make_examples(search, kind, error);
    if (status != CLINFER_OK)
        goto cleanup;
    if ((kind == TUNED_CLBLAST || which == SEARCH_DENSE) &&
        clblast_load(&clblast, &search->fault) != CLINFER_OK)
        note_fault(search);
    else if (which == SEARCH_DENSE)
        compare_dense(search);
    else if (which == SEARCH_FUSED)
        compare_fused(search);
    else
        search_shapes(search, kind, seconds);
    options->finished(options->user, &search->result);
    status = tuning_save(options->device, &tuner->tuning, error);
cleanup:
    for (size_t index = 0; index < LAYER_PRODUCTS; index++)
        example_free(&search->examples[index]);
    free(search);
    return status;
}

clinfer_status tuner_run(const struct tuner_options *options, clinfer_error *error)
{
    struct tuner tuner = {.options = options, .start = clock_seconds()};
    const double *share = shares[options->dot != DOT_NONE];
    double shares_left = 0;
    for (size_t search = 0; search < SEARCH_COUNT; search++)
        shares_left += options->wanted[search] ? share[search] : 0;
    if (shares_left == 0)
        return FAIL(error, CLINFER_ERROR_INPUT, search_name(SEARCH_FUSED),
                    "this search needs --kernels portable");
    tuning_load(options->device, options->logger, &tuner.tuning);
    /* Better to learn now than in two minutes that nothing can be saved. */
    clinfer_status status = tuning_save(options->device, &tuner.tuning, error);
    for (size_t search = 0; search < SEARCH_COUNT && status == CLINFER_OK; search++) {
        if (!options->wanted[search] || share[search] == 0)
            continue;
        double left = tuner.start + options->seconds - clock_seconds();
        status = run_search(&tuner, search, left * share[search] / shares_left, error);
        shares_left -= share[search];
    }
    probe_free(tuner.probe);
    return status;
}
