/* The vendors' instructions as their manuals describe them, for the Oclgrind
 * simulator. This goes between kernels/abi.h and a kernel, and knows nothing of how they are used.
 *
 * Lanes meet in global memory at MEETINGS, so that the simulator still sees races in local memory.
 */
#define EMULATED 1
#define ITEM ((uint)get_local_id(0))
#define MEET() barrier(CLK_GLOBAL_MEM_FENCE)

static float2 unpack_halves(uint pair)
{
    return vload_half2(0, (const half *)&pair);
}

static uint pack_halves(float low, float high)
{
    uint pair;
    vstore_half2_rte((float2)(low, high), 0, (half *)&pair);
    return pair;
}

static uint halves_fma(uint a, uint b, uint sum)
{
    const float2 exact = fma(unpack_halves(a), unpack_halves(b), unpack_halves(sum));
    return pack_halves(exact.x, exact.y);
}

#define halves_add(a, b) halves_fma(a, 0x3c003c00, b)
#define halves_dot(a, b, sum) (dot(unpack_halves(a), unpack_halves(b)) + (sum))

#ifdef MATRIX
#define SIDE MATRIX_WAVE(MATRIX)
#define L (ITEM % SIDE)

/* Rows of A and columns of B, 16 halves each. */
typedef struct {
    uint a[16][8], b[16][8];
    uint4 lanes[32];
} meeting;

static global meeting *wave_meeting(void)
{
    const uint group = get_group_id(0) +
                       get_num_groups(0) * (get_group_id(1) + get_num_groups(1) * get_group_id(2));
    return (global meeting *)MEETINGS + group * 8 + ITEM / SIDE;
}

static float product(global const uint *row, global const uint *column)
{
    const float16 terms =
        vload_half16(0, (global const half *)row) * vload_half16(0, (global const half *)column);
    return dot(terms.lo.lo + terms.lo.hi + terms.hi.lo + terms.hi.hi, (float4)(1.0f));
}

/* shfl.bfly and ds_swizzle. */
static float swap_lanes(float own, uint mask)
{
    global meeting *at = wave_meeting();
    MEET();
    at->lanes[L] = as_uint(own);
    MEET();
    return as_float(at->lanes[L ^ mask].x);
}

#if MATRIX == MATRIX_PTX
/* PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type". */
static float4 mma(uint4 a, uint2 b, float4 c)
{
    global meeting *at = wave_meeting();
    const uint group = L / 4, pair = L % 4;
    MEET();
    at->a[group][pair] = a.x, at->a[group + 8][pair] = a.y;
    at->a[group][pair + 4] = a.z, at->a[group + 8][pair + 4] = a.w;
    at->b[group][pair] = b.x, at->b[group][pair + 4] = b.y;
    MEET();
    return c + (float4)(product(at->a[group], at->b[2 * pair]),
                        product(at->a[group], at->b[2 * pair + 1]),
                        product(at->a[group + 8], at->b[2 * pair]),
                        product(at->a[group + 8], at->b[2 * pair + 1]));
}

/* ldmatrix.x4.trans: lanes 8i to 8i + 7 name the rows of matrix i. */
static uint4 load_matrices_transposed(local const uint4 *row)
{
    global meeting *at = wave_meeting();
    MEET();
    at->lanes[L] = *row;
    MEET();
    uint pairs[4];
    for (uint matrix = 0; matrix < 4; matrix++) {
        global const ushort *rows = (global const ushort *)(at->lanes + 8 * matrix + L % 4 * 2);
        pairs[matrix] = rows[L / 4] | (uint)rows[8 + L / 4] << 16;
    }
    return vload4(0, pairs);
}
#else
#if MATRIX == MATRIX_RDNA3
/* RDNA 3 ISA, "Wave Matrix Multiply Accumulate". Each half of a wave has all of A and B, and uses
 * its own copy. */
#define A_TYPE uint8
#define B_TYPE uint8
#define GIVE() (at += L / 16 * 4, vstore8(a, 0, at->a[L % 16]), vstore8(b, 0, at->b[L % 16]))
#define ROW(index) (2 * (index) + L / 16)
#elif MATRIX == MATRIX_RDNA4
/* RDNA 4 ISA: each half of a wave has half of the terms, and eight neighbouring rows of D. */
#define A_TYPE uint4
#define B_TYPE uint4
#define GIVE() (vstore4(a, L / 16, at->a[L % 16]), vstore4(b, L / 16, at->b[L % 16]))
#define ROW(index) (L / 16 * 8 + (index))
#else
/* cl_intel_subgroup_matrix_multiply_accumulate: a lane has a column of B, and of each row of A two
 * terms or, with 16 lanes, one. */
#define B_TYPE uint8
#define ROW(index) (index)
#if MATRIX == MATRIX_INTEL_8
#define A_TYPE uint8
#define TERMS uint
#else
#define A_TYPE uint4
#define TERMS ushort
#endif
#define GIVE()                                                                                     \
    vstore8(b, 0, at->b[L]);                                                                       \
    for (uint row = 0; row < 8; row++)                                                             \
    ((global TERMS *)at->a[row])[L] = ((const TERMS *)&a)[row]
#endif

static float8 mma(A_TYPE a, B_TYPE b, float8 c)
{
    global meeting *at = wave_meeting();
    MEET();
    GIVE();
    MEET();
    float d[8];
    for (uint index = 0; index < 8; index++)
        d[index] = product(at->a[ROW(index)], at->b[L % 16]);
    return c + vload8(0, d);
}
#endif
#undef L
#endif
