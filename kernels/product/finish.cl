/* Adds up the parts of split sums, or takes CLBlast's products, and applies the epilogue. */
#define GROUP 256

kernel GROUP_OF(GROUP) void finish(global const float *sums, uint8 sums_view, uint parts, uint rows,
                                   uint columns, uint inner_batch, uint count, EPILOGUE_ARGUMENTS)
{
    const uint index = get_global_id(0);
    if (index >= count)
        return;
    const uint column = index % columns, row = index / columns % rows;
    const uint matrix = index / columns / rows;
    const uint2 batch = (uint2)(matrix / inner_batch, matrix % inner_batch);
    const uint first = view_index(sums_view, batch, row, column);
    float sum = 0.0f;
    for (uint part = 0; part < parts; part += 4)
        sum += sum4(load_run(sums, first + part * sums_view.VIEW_PART, sums_view.VIEW_PART,
                             parts - part, 0));
    finish_value(EPILOGUE, batch, row, column, sum);
}
