/* A row's snapshots are an int2: from, to. Rows that go on from each other are a run, which one
 * work-group must take whole. The grid's last axis deals the rows out in even shares, and each
 * takes the runs that start in its share: this gives their first row and their end. */
INLINE uint2 own_runs(global const int2 *snapshots, uint rows, uint share, uint shares)
{
    const uint each = (rows + shares - 1) / shares, limit = min(rows, (share + 1) * each);
    uint first = share * each;
    while (first > 0 && first < limit && snapshots[first].x == SNAPSHOT_ROW_BEFORE)
        first++;
    if (first >= limit)
        return (uint2)(0, 0);
    uint end = limit;
    while (end < rows && snapshots[end].x == SNAPSHOT_ROW_BEFORE)
        end++;
    return (uint2)(first, end);
}
