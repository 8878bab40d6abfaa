/* Inside an engine. */
#pragma once

#include "runtime/device/device.h"
#include "runtime/engine/ladder.h"
#include "runtime/plan/schedule.h"
#include "runtime/weights/weight_file.h"

/* What is read from one package when it is first used. */
typedef struct sn_variant {
    const sn_package *package;
    const sn_plan *plan;
    const sn_graph *graph;      /* on the CPU */
    sn_cu_function **functions; /* on a card, by kernel; each is loaded when it is first needed */
} sn_variant;

struct sn_engine {
    sn_device device;
    sn_catalogue catalogue;
    const sn_plan *plan; /* the first package's; all have its functions, weights and state */
    unsigned rigid;      /* a bit for each axis that the ports cannot be padded along */
    bool no_graphs;
    const char *description;
    sn_weights *weights;
    const sn_weights_file **files; /* that the index lists */
    size_t file_count;
    atomic_size_t weight_bytes;
    double open_seconds, driver_seconds, file_seconds, weight_seconds;

    pthread_mutex_t lock; /* for the rest */
    sn_arena arena;
    sn_variant *variants; /* by offer */
};

/* Each needs the device entered, and any thread may call it. */
sn_status sn_variant_load(sn_variant *variant, sn_engine *engine, sn_error *err);
sn_status sn_variant_kernel(sn_cu_function **out, sn_variant *variant, sn_engine *engine,
                            size_t kernel, sn_error *err);
/* Gives each step its kernel or its library. */
sn_status sn_variant_steps(sn_schedule *schedule, sn_variant *variant, sn_engine *engine,
                           sn_error *err);

/* The place of the function called `name`; the first for NULL. */
sn_status sn_engine_function(size_t *out, const sn_engine *engine, const char *name, sn_error *err);
/* The bytes of the plan's weights or state, each aligned. */
size_t sn_ports_bytes(const sn_ports *ports);
/* What a set of weights keeps on the card. */
size_t sn_plan_weight_bytes(const sn_plan *plan);
