/* The list of ops. Each is defined by its file in graph/ops, whose header declares its builders. */
#pragma once

#include "graph/ops/attention.h"
#include "graph/ops/concat.h"
#include "graph/ops/conv.h"
#include "graph/ops/gather.h"
#include "graph/ops/gemm.h"
#include "graph/ops/map.h"
#include "graph/ops/matmul.h"
#include "graph/ops/mix.h"
#include "graph/ops/norm.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/qkv.h"
#include "graph/ops/random.h"
#include "graph/ops/reduce.h"
#include "graph/ops/route.h"
#include "graph/ops/scan.h"
#include "graph/ops/scatter.h"
#include "graph/ops/softmax.h"
#include "graph/ops/take.h"
#include "graph/ops/top_k.h"

/* An op's number, its traits, and the member of op_params that holds its own parameters, if any. */
/* clang-format off */
#define EACH_OP(OP) \
    OP(OP_GATHER, gather_op, enum batch_column column;) \
    OP(OP_NORM, norm_op, ) \
    OP(OP_MATMUL, matmul_op, ) \
    OP(OP_ROPE, rope_op, ) \
    OP(OP_STORE, store_op, ) \
    OP(OP_ROPE_STORE, rope_store_op, ) \
    OP(OP_QKV, qkv_op, ) \
    OP(OP_ATTENTION, attention_op, ) \
    OP(OP_ROUTE, route_op, uint32_t renormalise;) \
    OP(OP_MIX, mix_op, ) \
    OP(OP_GEMM, gemm_op, struct gemm_params gemm;) \
    OP(OP_CONV, conv_op, struct window_params sliding;) \
    OP(OP_POOL, pool_op, ) \
    OP(OP_MAP, map_op, struct map_params map;) \
    OP(OP_CONCAT, concat_op, ) \
    OP(OP_PAD, pad_op, struct pad_params pad;) \
    OP(OP_TAKE, take_op, struct indexing indexing;) \
    OP(OP_SCATTER, scatter_op, ) \
    OP(OP_REDUCE, reduce_op, enum reduction reduction;) \
    OP(OP_SOFTMAX, softmax_op, bool logarithm;) \
    OP(OP_SCAN, scan_op, struct scan_params scan;) \
    OP(OP_TOP_K, top_k_op, ) \
    OP(OP_RANDOM, random_op, struct random_params random;)
/* clang-format on */
