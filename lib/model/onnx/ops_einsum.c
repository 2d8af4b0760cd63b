/* Einsum, as products of its operands from left to right. */
#include "model/onnx/lowering.h"

/* Letters are numbered in ASCII's order, and then the axes of an ellipsis, ending at the last. */
#define LETTERS 52
#define LABELS (LETTERS + MAX_RANK)

typedef uint64_t label_set;

struct term {
    struct tensor *x;
    size_t rank;
    uint8_t labels[MAX_RANK];
};

static label_set bit_of(size_t label)
{
    return UINT64_C(1) << label;
}

static label_set labels_of(const struct term *term)
{
    label_set set = 0;
    for (size_t axis = 0; axis < term->rank; axis++)
        set |= bit_of(term->labels[axis]);
    return set;
}

static void add_label(struct lowering *at, struct term *term, size_t label)
{
    if (term->rank == MAX_RANK)
        lowering_lacks(at, "tensors of more than 8 axes");
    else
        term->labels[term->rank++] = (uint8_t)label;
}

/* Reads up to a comma, an arrow or the end. An ellipsis stands for `spare` axes. */
static const char *read_term(struct lowering *at, const char *text, size_t spare, struct term *term)
{
    for (; *text && *text != ',' && *text != '-'; text++) {
        if (strncmp(text, "...", 3) == 0) {
            for (; spare > 0; spare--)
                add_label(at, term, LABELS - spare);
            text += 2;
        } else if ((*text >= 'A' && *text <= 'Z') || (*text >= 'a' && *text <= 'z')) {
            add_label(at, term, (size_t)(*text <= 'Z' ? *text - 'A' : *text - 'a' + LETTERS / 2));
        } else if (*text != ' ') {
            lowering_refuse(at, "its equation is not valid");
        }
    }
    return text;
}

/* An axis with the label of an earlier one leaves only their diagonal, as the last axis. */
static void take_diagonals(struct lowering *at, struct term *term)
{
    for (size_t later = 1; later < term->rank && term->x; later++) {
        const uint8_t *earlier = memchr(term->labels, term->labels[later], later);
        if (!earlier)
            continue;
        size_t first = (size_t)(earlier - term->labels), size = term->x->shape.sizes[later];
        struct term rest = {0};
        struct shape shape = {0};
        struct range ranges[MAX_RANK] = {0};
        for (size_t axis = 0; axis < term->rank; axis++) {
            if (axis == first || axis == later)
                continue;
            shape.sizes[shape.rank++] = term->x->shape.sizes[axis];
            ranges[rest.rank] = (struct range){0, term->x->shape.sizes[axis], 1};
            add_label(at, &rest, term->labels[axis]);
        }
        shape.sizes[shape.rank++] = size * size;
        ranges[rest.rank] = (struct range){0, size, (ptrdiff_t)size + 1};
        add_label(at, &rest, *earlier);
        rest.x =
            axis_moved(at, axis_moved(at, term->x, later, term->rank - 1), first, term->rank - 1);
        rest.x = graph_slice(at->graph, graph_reshape(at->graph, rest.x, shape), ranges);
        *term = rest;
        later = 0;
    }
}

static void sum_others(struct lowering *at, struct term *term, label_set kept)
{
    struct term rest = {0};
    uint32_t axes = 0;
    for (size_t axis = 0; axis < term->rank; axis++) {
        if (kept & bit_of(term->labels[axis]))
            add_label(at, &rest, term->labels[axis]);
        else
            axes |= 1U << axis;
    }
    rest.x = graph_reduce(at->graph, REDUCE_SUM, term->x, axes, false);
    *term = rest;
}

static size_t axis_of(const struct term *term, size_t label)
{
    size_t axis = 0;
    while (axis + 1 < term->rank && term->labels[axis] != label)
        axis++;
    return axis;
}

/* With three axes, each of which joins a set of labels at their full sizes. */
static struct tensor *grouped(struct lowering *at, const struct term *term, const size_t *sizes,
                              const label_set sets[static 3])
{
    size_t order[MAX_RANK] = {0};
    struct shape full = {0}, joined = SHAPE(1, 1, 1);
    for (size_t set = 0; set < 3; set++) {
        for (size_t label = 0; label < LABELS; label++) {
            if (!(sets[set] & bit_of(label)))
                continue;
            order[full.rank] = axis_of(term, label);
            joined.sizes[set] *= full.sizes[full.rank++] = sizes[label];
        }
    }
    return graph_reshape(at->graph,
                         graph_expand(at->graph, graph_transpose(at->graph, term->x, order), full),
                         joined);
}

static struct term contracted(struct lowering *at, struct term left, struct term right,
                              label_set wanted)
{
    sum_others(at, &left, wanted | labels_of(&right));
    sum_others(at, &right, wanted | labels_of(&left));
    struct term out = {0};
    if (!left.x || !right.x)
        return out;
    size_t sizes[LABELS] = {0};
    for (size_t axis = 0; axis < left.rank; axis++)
        sizes[left.labels[axis]] = left.x->shape.sizes[axis];
    label_set shared = labels_of(&left) & labels_of(&right), summed = shared & ~wanted;
    for (size_t axis = 0; axis < right.rank; axis++) {
        if (!(shared & bit_of(right.labels[axis])) || right.x->shape.sizes[axis] != 1)
            sizes[right.labels[axis]] = right.x->shape.sizes[axis];
    }
    const label_set sets[] = {shared & wanted, labels_of(&left) & ~shared,
                              labels_of(&right) & ~shared};
    struct shape shape = {0};
    for (size_t index = 0; index < COUNT_OF(sets) * LABELS; index++) {
        if (sets[index / LABELS] & bit_of(index % LABELS))
            add_label(at, &out, index % LABELS);
    }
    for (; shape.rank < out.rank; shape.rank++)
        shape.sizes[shape.rank] = sizes[out.labels[shape.rank]];
    struct tensor *a = grouped(at, &left, sizes, (label_set[]){sets[0], sets[1], summed});
    struct tensor *b = grouped(at, &right, sizes, (label_set[]){sets[0], summed, sets[2]});
    out.x = graph_reshape(
        at->graph, graph_product(at->graph, a, b, &(struct product_options){.alpha = 1}), shape);
    return out;
}

static void lower_einsum(struct lowering *at)
{
    const struct onnx_attribute *equation = node_attribute(at->operation->node, "equation");
    const char *text = equation && equation->text ? equation->text : "";
    size_t count = at->operation->input_count, uses[LABELS] = {0}, last_use[LABELS] = {0},
           widest = 0;
    struct term *terms = lowering_allocate(at, count, sizeof *terms), result = {0};
    for (size_t index = 0; terms && index < count; index++) {
        struct term letters = {0}, *term = &terms[index];
        read_term(at, text, 0, &letters);
        size_t rank = shape_of(at, index)->rank, spare = rank - size_min(letters.rank, rank);
        text = read_term(at, text, spare, term);
        if (term->rank != rank || (*text == ',') != (index + 1 < count))
            lowering_refuse(at, "its equation does not match its inputs");
        text += *text == ',';
        widest = size_max(widest, spare);
        for (size_t axis = 0; axis < term->rank; axis++) {
            uses[term->labels[axis]]++;
            last_use[term->labels[axis]] = index;
        }
        term->x = operand(at, index);
        take_diagonals(at, term);
    }
    bool is_explicit = strncmp(text, "->", 2) == 0;
    if (*read_term(at, is_explicit ? text + 2 : "...", widest, &result) || (*text && !is_explicit))
        lowering_refuse(at, "its equation is not valid");
    for (size_t label = 0; !is_explicit && label < LETTERS; label++) {
        if (uses[label] == 1)
            add_label(at, &result, label);
    }
    if (!terms || lowering_failed(at))
        return;
    for (size_t index = 1; index < count; index++) {
        label_set wanted = labels_of(&result);
        for (size_t label = 0; label < LABELS; label++)
            wanted |= last_use[label] > index ? bit_of(label) : 0;
        terms[0] = contracted(at, terms[0], terms[index], wanted);
    }
    sum_others(at, &terms[0], labels_of(&result));
    if (terms[0].rank != result.rank)
        lowering_refuse(at, "its equation's result has a label twice, or one that no input has");
    size_t order[MAX_RANK] = {0};
    for (size_t axis = 0; axis < result.rank; axis++)
        order[axis] = axis_of(&terms[0], result.labels[axis]);
    give(at, 0, graph_transpose(at->graph, terms[0].x, order));
}

/* clang-format off */
const struct onnx_op onnx_einsum_ops[] = {
    {"Einsum", lower_einsum, NULL, "0", "equation", 0, 1, ANY_NUMBER, .flags = REAL_ONLY | NEVER_FOLDS},
    {0},
};
/* clang-format on */
