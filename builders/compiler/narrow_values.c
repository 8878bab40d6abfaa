/* Launches of kernels/narrow_values.cuh. */
#include <inttypes.h>

#include "builders/compiler/kind.h"

enum { CHANNELS = 64 };

static void write_values(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_value *v = job->node->inputs[0];
    int64_t channels = v->shape[2].value * v->shape[3].value;

    (void)tile;
    unit->header = "narrow_values.cuh";
    unit->block[0] = SN_VALUES_CHUNK;
    sn_unit_define(unit, "CHUNK", SN_VALUES_CHUNK);
    sn_unit_define(unit, "WIDTH", v->shape[3].value);
    sn_unit_define(unit, "CHANNELS", channels);
    unit->call =
        sn_arena_printf(unit->arena, "narrow_values<C>(%s, %s, %s, @{%s})",
                        sn_value_code(unit->l, v), sn_value_code(unit->l, job->node->inputs[1]),
                        sn_buffer_code(unit->arena, job->writes[0]), v->shape[1].text);
    unit->grid[0] = sn_arena_printf(unit->arena, "cdiv(%s,%d)*%" PRId64, v->shape[1].text,
                                    SN_VALUES_CHUNK, channels / CHANNELS);
    unit->grid[1] = v->shape[0].text;
}

const sn_job_kind sn_job_narrow_values = {"rows", sn_job_summarise, .write = write_values};
