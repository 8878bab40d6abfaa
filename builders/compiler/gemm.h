/* What the launches of the two GEMM loops share. */
#pragma once

#include "builders/compiler/kind.h"

enum { SN_TILE_K = 64, SN_ROW_BYTES = 2 * SN_TILE_K };

typedef struct sn_gemm {
    const sn_job *job;
    const sn_value *x;      /* as it is stored */
    const sn_node *windows; /* set if x is an image, and its rows are this node's windows */
    bool fp8;
    const char *rows;
    int blocks;      /* of a row's scales in each step; 0 if the loop applies none */
    int64_t k;       /* in 16-bit words, each of which is two elements in fp8 */
    int64_t columns; /* of all the weights together */
    int steps, products;
    int span;     /* what a warp's columns must be a multiple of */
    int operands; /* the most that a part's epilogue loads */
    int held;     /* the same for two rows, which share some */
} sn_gemm;

sn_gemm sn_gemm_of(const sn_lowering *l, const sn_job *job);
sn_status sn_gemm_summarise(sn_job_summary *out, const sn_lowering *l, const sn_job *job);

/* The tiles of `n` columns that one row of tiles has. */
int64_t sn_gemm_across(const sn_gemm *gemm, int n);
/* That the epilogue's operands take, for so many of a warp's columns. */
int sn_gemm_registers(const sn_gemm *gemm, int chunk);
/* The most of a warp's `columns` that the epilogue can take at a time with `spare` registers. */
int sn_gemm_chunk(const sn_gemm *gemm, int columns, int spare);
/* The `i`th weight, counting through the parts; NULL after the last. */
const sn_value *sn_gemm_weight(const sn_gemm *gemm, size_t i);

/* The text of the kernel's x, whose map or address is `source`. */
const char *sn_gemm_operand(sn_unit *unit, const sn_gemm *gemm, const char *source);
/* Sets the config that both loops have, and the call. `weights` are their texts. */
void sn_gemm_write(sn_unit *unit, const sn_gemm *gemm, const sn_tile *tile, const char *x,
                   sn_words weights);
