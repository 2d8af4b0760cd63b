/* Adds up the parts of split sums, or takes CLBlast's products, and applies the epilogue. */
#include "epilogue.cl"

kernel GROUP_OF(DIRECT_GROUP) void finish(struct finish_args args, global const float *sums,
                                          EPILOGUE_BUFFERS)
{
    const uint index = get_global_id(0);
    if (index >= args.count)
        return;
    const uint column = index % args.columns, row = index / args.columns % args.rows;
    const uint matrix = index / args.columns / args.rows;
    const uint2 batch = (uint2)(matrix / args.inner_batch, matrix % args.inner_batch);
    const uint first = view_index(args.sums, batch, row, column);
    float sum = 0.0f;
    for (uint part = 0; part < args.parts; part += 4)
        sum += sum4(
            load_run(sums, first + part * args.sums.part, args.sums.part, args.parts - part, 0));
    finish_value(EPILOGUE(args.epilogue), batch, row, column, sum);
}
