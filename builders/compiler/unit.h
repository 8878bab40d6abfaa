/*
 * One launch being written: its kernel's source and its arguments. In the source, @{EXPRESSION}
 * stands for an integer and ${N} for buffer N. Both become arguments, so that the same text serves
 * every layer and every size.
 */
#pragma once

#include "builders/compiler/job.h"
#include "builders/compiler/program.h"
#include "runtime/base/buf.h"

typedef struct sn_unit {
    sn_lowering *l;
    sn_arena *arena;
    const char *header; /* that has the kernel's loop */
    int wgmma[2];       /* the widths that it needs of `shared` and of `held`; 0 for none */
    bool fp8;           /* they take e4m3 */
    sn_buf config;      /* members of `struct C` */
    const char *call;   /* the entry point's one statement */
    cJSON *args;        /* starts with the tensor maps, which the source calls map0 and so on */
    cJSON *before;      /* calls of a library, which run ahead of the kernel */
    const char *grid[3];
    int block[3], shared, resident, cluster;
} sn_unit;

const char *sn_buffer_code(sn_arena *arena, const sn_buffer *buffer);
/* The same for a stored value's buffer. */
const char *sn_value_code(const sn_lowering *l, const sn_value *value);
const char *sn_dtype_code(sn_dtype dtype);
const char *sn_float_code(sn_arena *arena, double number);

/* Adds `static constexpr int NAME = value` to the config. */
void sn_unit_define(sn_unit *unit, const char *name, int64_t value);

typedef struct sn_tensor_map {
    const sn_buffer *buffer;
    int rank, swizzle;
    const char *dims[5], *strides[4];
    int box[5];
    int steps[2], corners[4]; /* of a map of windows (docs/formats.md) */
} sn_tensor_map;

/* Each adds an argument. The first gives the text of the map's address. */
const char *sn_unit_map(sn_unit *unit, const sn_tensor_map *map);
void sn_unit_pointer(sn_unit *unit, const sn_buffer *buffer);
void sn_unit_integer(sn_unit *unit, const char *kind, const char *expression);

/* ", Part0, Part1" for the job's parts. */
const char *sn_unit_parts(sn_unit *unit, const sn_job *job);

/* The program's text, but for sn_unit_prelude. It adds the arguments that the text names. */
const char *sn_unit_body(sn_unit *unit, const sn_job *job, const char *entry);
/* What goes before the body, and follows from it. */
const char *sn_unit_prelude(const sn_unit *unit);
